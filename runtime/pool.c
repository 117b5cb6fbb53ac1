/* Each job is dealt out as one range of indices per thread, so that neighbouring tasks share a
 * cache. A thread takes from the front of its own range, then from the back of the others'. The
 * caller waits for tasks, never for workers, so one that is asleep or descheduled delays nothing.
 */
#include "pool.h"

#ifdef TL_NO_THREADS

TL_RT size_t tl_rt_pool_size(int threads) { return (void)threads, 1; }
TL_RT tl_parallel tl_rt_pool_start(void *memory, int threads) {
  return (void)memory, (void)threads, (tl_parallel){.threads = 1};
}
TL_RT void tl_rt_pool_stop(tl_parallel pool) { (void)pool; }

#else

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <time.h>
#include <unistd.h>

/* Two cache lines, as some CPUs fetch them in pairs. */
#define TL_POOL_APART 128
/* Longer than the gaps between the jobs of one model. */
#define TL_POOL_SPIN_NANOSECONDS 500000

typedef struct tl_pool_state tl_pool_state;

typedef struct {
  _Alignas(TL_POOL_APART) _Atomic uint64_t range; /* begin in the low half, end in the high */
  tl_pool_state *pool;
  pthread_t thread;
} tl_pool_worker;

struct tl_pool_state {
  pthread_mutex_t turn, sleep;
  pthread_cond_t wake;
  pid_t process;
  /* The job is read only by a thread that holds an unfinished task, so it cannot be changing. */
  _Alignas(TL_POOL_APART) _Atomic uint64_t generation;
  tl_task *task;
  void *job;
  int64_t base;
  atomic_int threads, sleepers;
  atomic_bool stopping;
  _Alignas(TL_POOL_APART) _Atomic int64_t unfinished;
  tl_pool_worker workers[];
};

/* Yields now and then, in case the thread that is waited for needs this core. */
static bool tl_pool_pause(unsigned spins) {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
  if (spins % 256 != 0) return false;
  sched_yield();
  return true;
}

static int64_t tl_pool_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Returns an index from the worker's range, or -1 if that is empty. */
static int64_t tl_pool_take(tl_pool_worker *worker, bool front) {
  uint64_t range = atomic_load(&worker->range);
  for (;;) {
    int64_t begin = (int64_t)(range & UINT32_MAX), end = (int64_t)(range >> 32);
    if (begin == end) return -1;
    uint64_t rest = front ? range + 1 : range - ((uint64_t)1 << 32);
    if (atomic_compare_exchange_weak(&worker->range, &range, rest)) return front ? begin : end - 1;
  }
}

static void tl_pool_work(tl_pool_state *pool, int thread) {
  int threads = atomic_load(&pool->threads);
  for (int step = 0; step < threads; step++) {
    tl_pool_worker *owner = &pool->workers[(thread + step) % threads];
    int64_t done = 0;
    for (int64_t index; (index = tl_pool_take(owner, step == 0)) >= 0; done++)
      pool->task(pool->job, pool->base + index, thread);
    if (done) atomic_fetch_sub(&pool->unfinished, done);
  }
}

static void tl_pool_await(tl_pool_state *pool, uint64_t seen) {
  int64_t deadline = tl_pool_now() + TL_POOL_SPIN_NANOSECONDS;
  for (unsigned spins = 1; atomic_load(&pool->generation) == seen; spins++) {
    if (!tl_pool_pause(spins) || tl_pool_now() < deadline) continue;
    pthread_mutex_lock(&pool->sleep);
    atomic_fetch_add(&pool->sleepers, 1);
    while (atomic_load(&pool->generation) == seen) pthread_cond_wait(&pool->wake, &pool->sleep);
    atomic_fetch_sub(&pool->sleepers, 1);
    pthread_mutex_unlock(&pool->sleep);
  }
}

/* The child of a fork has none of the other threads, so it must not wait for a lock that one held,
 * or wake one. Asking takes a system call, which is made only where one would follow anyway. */
static bool tl_pool_is_forked(const tl_pool_state *pool) { return getpid() != pool->process; }

static void tl_pool_announce(tl_pool_state *pool) {
  atomic_fetch_add(&pool->generation, 1);
  if (atomic_load(&pool->sleepers) == 0 || tl_pool_is_forked(pool)) return;
  pthread_mutex_lock(&pool->sleep);
  pthread_cond_broadcast(&pool->wake);
  pthread_mutex_unlock(&pool->sleep);
}

static void *tl_pool_serve(void *argument) {
  tl_pool_worker *worker = argument;
  tl_pool_state *pool = worker->pool;
  for (uint64_t seen = 0;;) {
    tl_pool_await(pool, seen);
    seen = atomic_load(&pool->generation);
    if (atomic_load(&pool->stopping)) return NULL;
    tl_pool_work(pool, (int)(worker - pool->workers));
  }
}

/* Rounds up, so that the caller has the first task however few there are. */
static void tl_pool_deal(tl_pool_state *pool, uint64_t count) {
  uint64_t threads = (uint64_t)atomic_load(&pool->threads), begin = 0;
  atomic_store_explicit(&pool->unfinished, (int64_t)count, memory_order_relaxed);
  for (uint64_t t = 0; t < threads; t++) {
    uint64_t end = (count * (t + 1) + threads - 1) / threads;
    atomic_store_explicit(&pool->workers[t].range, end << 32 | begin, memory_order_release);
    begin = end;
  }
}

static void tl_pool_run(void *self, tl_task *task, void *job, int64_t count) {
  tl_pool_state *pool = self;
  if (pthread_mutex_trylock(&pool->turn) != 0) {
    if (tl_pool_is_forked(pool)) {
      for (int64_t index = 0; index < count; index++) task(job, index, 0);
      return;
    }
    pthread_mutex_lock(&pool->turn);
  }
  pool->task = task;
  pool->job = job;
  for (int64_t base = 0; base < count; base += INT32_MAX) {
    pool->base = base;
    tl_pool_deal(pool, (uint64_t)(count - base < INT32_MAX ? count - base : INT32_MAX));
    tl_pool_announce(pool);
    tl_pool_work(pool, 0);
    for (unsigned spins = 1; atomic_load(&pool->unfinished) > 0; spins++) tl_pool_pause(spins);
  }
  pthread_mutex_unlock(&pool->turn);
}

TL_RT size_t tl_rt_pool_size(int threads) {
  size_t workers = threads > 1 ? (size_t)threads : 1;
  return TL_POOL_APART + sizeof(tl_pool_state) + workers * sizeof(tl_pool_worker);
}

TL_RT tl_parallel tl_rt_pool_start(void *memory, int threads) {
  tl_pool_state *pool = (void *)((char *)memory + -(uintptr_t)memory % TL_POOL_APART);
  *pool = (tl_pool_state){.turn = PTHREAD_MUTEX_INITIALIZER,
                          .sleep = PTHREAD_MUTEX_INITIALIZER,
                          .wake = PTHREAD_COND_INITIALIZER,
                          .process = getpid()};
  pool->workers[0] = (tl_pool_worker){.pool = pool};
  int started = 1;
  for (; started < threads; started++) {
    tl_pool_worker *worker = &pool->workers[started];
    *worker = (tl_pool_worker){.pool = pool};
    if (pthread_create(&worker->thread, NULL, tl_pool_serve, worker) != 0) break;
  }
  atomic_store(&pool->threads, started);
  return (tl_parallel){tl_pool_run, pool, started};
}

TL_RT void tl_rt_pool_stop(tl_parallel parallel) {
  tl_pool_state *pool = parallel.self;
  if (!pool || tl_pool_is_forked(pool)) return;
  atomic_store(&pool->stopping, true);
  tl_pool_announce(pool);
  for (int t = 1; t < atomic_load(&pool->threads); t++) pthread_join(pool->workers[t].thread, NULL);
  pthread_cond_destroy(&pool->wake);
  pthread_mutex_destroy(&pool->sleep);
  pthread_mutex_destroy(&pool->turn);
}

#endif
