/* What the files of the printer share. */
#ifndef TL_TEXT_PRINTER_H
#define TL_TEXT_PRINTER_H

#include "text/print.h"

typedef struct {
  tl_printer base; /* first, so that its `name` finds the rest */
  tl_module *module;
  tl_print_options options;
  tl_arena arena;
  int depth;
  bool is_lowered; /* of the definition that is being printed */

  const char **names; /* by value; that of a literal may be the literal itself */
  uint8_t *uses;      /* by value: 0, 1, or 2 for more, or for one that needs a name */
  tl_dict taken;
  size_t numbered;
  tl_map unannotated; /* outputs of blocks whose types name locals */

  /* If constants go to a file: which, and how many bytes they take so far. */
  tl_op_list *stored;
  size_t stored_size;
} tl_program_printer;

static inline void tl_put(tl_program_printer *self, const char *text) {
  tl_text_add(self->base.text, text);
}

/* print_names.c */

/* In quotes, unless it is an identifier that means nothing by itself. */
const char *tl_spelled(tl_program_printer *self, const char *name);
/* Gives the values of a definition the names that people chose, made distinct. */
void tl_name_values(tl_program_printer *self, tl_op def);
const char *tl_printed_name(const tl_printer *base, tl_value value);
/* Whether the op is a literal that is printed where it is used. */
bool tl_prints_in_place(const tl_program_printer *self, tl_op op);

/* print_constant.c */

enum { TL_STORED_ALIGNMENT = 64 };
void tl_print_constant(tl_program_printer *self, tl_op op);
/* Each follows a comma, unless it is the first of `*count` items. */
void tl_print_attrs(tl_program_printer *self, tl_op op, size_t *count);
bool tl_has_printed_facts(const tl_program_printer *self, tl_fact_anchor anchor, uint32_t id);
void tl_print_facts(tl_program_printer *self, tl_fact_anchor anchor, uint32_t id);
void tl_separate(tl_program_printer *self, size_t *count);

/* print_op.c */

void tl_print_binder(tl_program_printer *self, tl_value value, bool with_type);
/* Statements and the last expression, on lines of their own. */
void tl_print_statements(tl_program_printer *self, tl_region region);
void tl_print_block(tl_program_printer *self, tl_region region);

#endif
