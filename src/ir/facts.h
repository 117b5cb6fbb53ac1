/* Facts: what is known about a value or an op, by name, in one column per key.
 *
 * Every edit of the IR goes through clone, replace or erase, which apply each key's policy, so no
 * pass carries facts by hand. A fact is a pointer to something that lasts as long as the module;
 * NULL is "not known". */
#ifndef TL_IR_FACTS_H
#define TL_IR_FACTS_H

#include "ir/types.h"

typedef enum { TL_ON_VALUES, TL_ON_OPS } tl_fact_anchor;

typedef enum {
  TL_ANNOTATION,    /* copied; fills a gap in an equal value */
  TL_INTRINSIC,     /* copied, with ids renamed; fills a gap in an equal value, if in scope */
  TL_GUARDED,       /* true wherever the value is computed so: copied, but not transferred */
  TL_CONTEXTUAL,    /* true only where it stands: neither copied nor transferred */
  TL_USE_DEPENDENT, /* true of the present uses: also dropped from a value that gains uses */
} tl_fact_policy;

struct tl_cloner;

typedef struct tl_fact_key {
  const char *name;
  tl_fact_anchor anchor;
  tl_fact_policy policy;
  /* NULL for a fact that the printed program shows in its own way. */
  void (*print)(const tl_printer *printer, const void *fact);
  /* For a fact that mentions values: the same fact about their clones, or `fact` itself if nothing
   * changes. */
  const void *(*rename)(struct tl_cloner *cloner, const void *fact);
} tl_fact_key;

typedef struct tl_fact_column {
  const tl_fact_key *key;
  TL_LIST(const void *) facts;
} tl_fact_column;

/* `id` is the index of a value or of an op, as the key says. */
const void *tl_get_fact(const tl_module *module, const tl_fact_key *key, uint32_t id);
void tl_set_fact(tl_module *module, const tl_fact_key *key, uint32_t id, const void *fact);

/* The policies, as applied by tl_erase, tl_replace and the cloner. */
void tl_drop_facts(tl_module *module, tl_fact_anchor anchor, uint32_t id);
/* Drops all but the annotations of a value that now stands for something else. */
void tl_forget_value(tl_module *module, tl_value value);
void tl_merge_facts(tl_module *module, tl_value old, tl_value replacement);
void tl_clone_facts(struct tl_cloner *cloner, tl_fact_anchor anchor, uint32_t from, uint32_t to);
/* Has the facts of a value mention what stands for the values that they mentioned. */
void tl_rename_facts(struct tl_cloner *cloner, tl_value value);

/* Facts that are numbers, and their printer. */
void tl_set_number_fact(tl_module *module, const tl_fact_key *key, uint32_t id, int64_t number);
int64_t tl_number_fact(const tl_module *module, const tl_fact_key *key, uint32_t id,
                       int64_t otherwise);
void tl_print_number_fact(const tl_printer *printer, const void *fact);

/* The facts that every layer uses. */

extern const tl_fact_key tl_type_fact;     /* tl_type */
extern const tl_fact_key tl_name_fact;     /* a string: the name that the user gave a value */
extern const tl_fact_key tl_origin_fact;   /* a string on an op: its place in the user's file */
extern const tl_fact_key tl_constant_fact; /* tl_tensor: the value itself */
extern const tl_fact_key tl_symbolic_fact; /* tl_symbolic */
/* Any pointer: the value is computed in full, and fuses with none of its users. */
extern const tl_fact_key tl_stop_fusion_fact;

/* Each element of a small tensor of integers or bools, as an index expression or a condition. */
typedef struct {
  size_t count;
  const tl_expr *elements;
} tl_symbolic;

static inline const tl_type *tl_type_of(const tl_module *module, tl_value value) {
  return tl_get_fact(module, &tl_type_fact, value.index);
}
static inline void tl_set_type(tl_module *module, tl_value value, const tl_type *type) {
  tl_set_fact(module, &tl_type_fact, value.index, type);
}
static inline const tl_tensor *tl_constant_of(const tl_module *module, tl_value value) {
  return tl_get_fact(module, &tl_constant_fact, value.index);
}
static inline const char *tl_name_of(const tl_module *module, tl_value value) {
  return tl_get_fact(module, &tl_name_fact, value.index);
}
/* Copies the name. */
void tl_set_name(tl_module *module, tl_value value, const char *name);
/* As a message names the place: "node 'layer.3/MatMul' (MatMul)". Never NULL. */
const char *tl_origin_of(const tl_module *module, tl_op op);

#endif
