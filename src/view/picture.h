/* A program as nodes and edges, in text that stays when the module goes on to be compiled. */
#ifndef TL_VIEW_PICTURE_H
#define TL_VIEW_PICTURE_H

#include "ir/facts.h"

typedef enum {
  TL_PORT, /* a parameter or an output */
  TL_PRODUCT,
  TL_ARITHMETIC,
  TL_MOVE,
  TL_OTHER_OPERATOR,
  TL_LANGUAGE, /* an op that is no tensor operator */
  TL_LOOK_COUNT
} tl_node_look;

extern const struct tl_look { const char *meaning, *colour; } tl_looks[TL_LOOK_COUNT];

typedef struct {
  const char *name, *type;
} tl_shown_value;

typedef struct {
  const char *title, *name; /* as "MatMul", and the name of its first value, or "" */
  tl_node_look look;
  TL_LIST(tl_shown_value) constants; /* that it takes. They have no nodes of their own */
  const char *details; /* members of a JSON object: its origin, attributes and values */
  uint32_t box;        /* from 1 */
  uint32_t kernel;     /* the same for all that one kernel computes; or 0 */
  int share;           /* how much of its work is in that kernel */
} tl_picture_node;

static inline bool tl_shows_operator(const tl_picture_node *node) {
  return node->look != TL_PORT && node->look != TL_LANGUAGE;
}

typedef struct {
  uint32_t from, to; /* from 0 */
  tl_shown_value value;
} tl_picture_edge;

/* A region. Its nodes are those from `first` to before `end` that no inner box has. */
typedef struct {
  const char *label;
  uint32_t first, end;
} tl_picture_box;

typedef struct {
  tl_module *module;
  TL_LIST(tl_picture_node) nodes; /* each after those that it takes values from */
  TL_LIST(tl_picture_edge) edges; /* in the order of `to` */
  TL_LIST(tl_picture_box) boxes;  /* each before those inside it */
  tl_dict node_by_origin;         /* the address of an op's origin, to its node from 1 */
  uint32_t main_box;              /* from 1, or 0 */
  bool knows_kernels;
} tl_picture;

/* picture.c */

/* Gives each op an origin of its own, which the passes hand on to all that they make of it. */
tl_picture tl_take_picture(tl_module *module);
void tl_free_picture(tl_picture *picture);
/* The node, from 1, that an op of the module has come from since; or 0. */
uint32_t tl_node_behind(const tl_picture *picture, tl_op op);
/* Once the module has the fact `group`. */
void tl_note_kernels(tl_picture *picture);

/* dot.c */

void tl_write_dot(tl_text *out, const tl_picture *picture);

/* page.c */

/* Appends a JSON object: the workspace of a lowered module, at these sizes of its dimensions. */
void tl_write_memory_plan(tl_text *out, const tl_picture *picture, const int64_t *dims);

typedef struct {
  const char *title;
  const char *svg;      /* what Graphviz made of the picture */
  const char *contract; /* a JSON list */
  const char *memory;   /* the plan, or a JSON string that says why there is none */
} tl_page;

void tl_write_page(tl_text *out, const tl_picture *picture, const tl_page *page);

#endif
