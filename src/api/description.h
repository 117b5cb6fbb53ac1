/* What a session tells of its model: the interface's tables, in the types of tenlo/session.h. */
#ifndef TL_API_DESCRIPTION_H
#define TL_API_DESCRIPTION_H

#include "base/arena.h"
#include "runtime/interface.h"
#include "tenlo/session.h"

typedef struct {
  const tl_port *inputs, *outputs;
  const tl_property *metadata, *about;
  const char **defaults;
  size_t default_count;
} tl_description;

/* Its texts are those of the interface. */
tl_description tl_describe(tl_arena *arena, const tl_rt_interface *interface);

#endif
