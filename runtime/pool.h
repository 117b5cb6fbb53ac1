/* A thread pool that lives in the caller's memory. Idle workers spin briefly, then sleep. */
#ifndef TL_RT_POOL_H
#define TL_RT_POOL_H

#include "kernel.h"

TL_RT size_t tl_rt_pool_size(int threads);
/* `memory` has tl_rt_pool_size bytes, aligned as by malloc. The caller counts as one thread. If
 * the system grants fewer, the result says how many. Jobs from several callers take turns. */
TL_RT tl_parallel tl_rt_pool_start(void *memory, int threads);
TL_RT void tl_rt_pool_stop(tl_parallel pool);

#endif
