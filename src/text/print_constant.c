/* Prints tensors, attributes and facts. */
#include "ir/annotations.h"
#include "ir/constants.h"
#include "text/lexer.h"
#include "text/printer.h"

#include <inttypes.h>
#include <math.h>

/* Inference reads the elements of a list of integers, so longer ones of those stay in the text. */
enum { MOST_SHOWN_REALS = 64, MOST_SAVED_REALS = 1 << 10, MOST_INTEGERS = 1 << 12 };

void tl_separate(tl_program_printer *self, size_t *count) {
  if ((*count)++) tl_put(self, ", ");
}

/* `nan` reads back as one of the many. */
static bool has_unusual_nan(const tl_tensor *tensor) {
  if (!tl_is_real(tensor->dtype)) return false;
  size_t size = tl_dtype_of(tensor->dtype)->size;
  uint64_t usual = 0;
  tl_store_number(tensor->dtype, &usual, 0, tl_fit_number(tensor->dtype, (tl_number){.real = NAN}));
  for (int64_t i = 0, count = tl_element_count(tensor); i < count; i++) {
    if (!isnan(tl_load_number(tensor->dtype, tensor->data, i).real)) continue;
    if (memcmp((const char *)tensor->data + (size_t)i * size, &usual, size) != 0) return true;
  }
  return false;
}

static void open_shaped(tl_program_printer *self, const tl_tensor *tensor) {
  tl_text_format(self->base.text, "%s[", tl_dtype_of(tensor->dtype)->name);
  for (int axis = 0; axis < tensor->rank; axis++) {
    tl_text_format(self->base.text, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
  }
  tl_put(self, "](");
}

static void print_tensor(tl_program_printer *self, const tl_tensor *tensor, bool may_be_bare) {
  size_t size = tl_byte_count(tensor);
  if (!size || has_unusual_nan(tensor)) {
    open_shaped(self, tensor);
    for (size_t i = 0; i < size; i++) {
      tl_text_format(self->base.text, "%s%02x", i ? "" : "\"", ((const uint8_t *)tensor->data)[i]);
    }
    tl_put(self, size ? "\")" : ")");
    return;
  }
  bool is_bare =
      may_be_bare && (tensor->dtype == TL_F32 || (tensor->dtype == TL_I64 && tensor->rank));
  if (!is_bare) tl_text_format(self->base.text, "%s(", tl_dtype_of(tensor->dtype)->name);
  tl_print_tensor(self->base.text, tensor);
  if (!is_bare) tl_put(self, ")");
}

void tl_print_constant(tl_program_printer *self, tl_op op) {
  const tl_tensor *tensor = tl_find_attr(self->module, op, "value")->tensor;
  int64_t most = !tl_is_real(tensor->dtype) ? MOST_INTEGERS
                 : self->stored             ? MOST_SAVED_REALS
                                            : MOST_SHOWN_REALS;
  bool is_absent = tl_find_attr(self->module, op, "digest") != NULL;
  if (!is_absent &&
      (tl_element_count(tensor) <= most || self->options.constants == TL_PRINT_ELEMENTS)) {
    print_tensor(self, tensor, true);
    return;
  }
  open_shaped(self, tensor);
  if (self->options.constants == TL_PRINT_DOTS) {
    tl_put(self, "...)");
    return;
  }
  tl_text_format(self->base.text, "stored \"%016" PRIx64 "\"",
                 tl_constant_digest(self->module, op));
  if (self->stored && !is_absent) {
    tl_text_format(self->base.text, " at %zu", self->stored_size);
    TL_PUSH(self->module->context, self->stored, op);
    self->stored_size += tl_byte_count(tensor);
    self->stored_size += -self->stored_size % TL_STORED_ALIGNMENT;
  }
  tl_put(self, ")");
}

static void print_attr_item(tl_program_printer *self, const tl_attr *attr, size_t i) {
  tl_text *text = self->base.text;
  if (attr->kind == TL_ATTR_INT || attr->kind == TL_ATTR_INTS) {
    bool is_dtype =
        attr->kind == TL_ATTR_INT && !strcmp(attr->name, "to") && tl_dtype_of(attr->ints[0]);
    if (is_dtype) tl_put(self, tl_dtype_of(attr->ints[0])->name);
    if (!is_dtype) tl_text_format(text, "%" PRId64, attr->ints[i]);
  } else if (attr->kind == TL_ATTR_FLOAT || attr->kind == TL_ATTR_FLOATS) {
    tl_print_number(text, TL_F32, (tl_number){.real = attr->floats[i]});
  } else if (attr->kind == TL_ATTR_TENSOR) {
    print_tensor(self, attr->tensor, false);
  } else {
    tl_quote(text, attr->strings[i]);
  }
}

void tl_print_attrs(tl_program_printer *self, tl_op op, size_t *count) {
  tl_op_parts parts = tl_parts(self->module, op);
  for (const tl_attr *attr = parts.attrs; attr < parts.attrs + parts.attr_count; attr++) {
    bool is_list = attr->kind >= TL_ATTR_INTS;
    size_t size = strlen(attr->name);
    tl_token name = tl_lex(attr->name, attr->name + size);
    tl_separate(self, count);
    tl_put(self, name.kind == TL_TOKEN_WORD && name.size == size ? attr->name
                                                                 : tl_spelled(self, attr->name));
    /* An empty list is one of integers, unless it says otherwise. */
    if (is_list && !attr->count && attr->kind != TL_ATTR_INTS) {
      tl_put(self, attr->kind == TL_ATTR_FLOATS ? "=floats" : "=strings");
      continue;
    }
    tl_put(self, is_list ? "=[" : "=");
    for (size_t i = 0, items = 0; i < attr->count; i++) {
      tl_separate(self, &items);
      print_attr_item(self, attr, i);
    }
    if (is_list) tl_put(self, "]");
  }
}

static bool is_wanted(const tl_program_printer *self, const tl_fact_key *key) {
  for (size_t i = 0; i < self->options.fact_count; i++) {
    if (self->options.facts[i] == key) return true;
  }
  if (key->policy == TL_ANNOTATION || tl_is_annotation_key(key)) return true;
  return self->options.all_facts && key != &tl_symbolic_fact;
}

/* What was printed and read back is only text, and gives way to the fact itself. */
static bool is_superseded(const tl_program_printer *self, const tl_fact_key *key, uint32_t id) {
  const tl_module *module = self->module;
  for (size_t i = 0; tl_is_annotation_key(key) && i < module->facts.count; i++) {
    const tl_fact_key *other = module->facts.items[i].key;
    if (other != key && other->anchor == key->anchor && other->print && is_wanted(self, other) &&
        !strcmp(other->name, key->name) && tl_get_fact(module, other, id)) {
      return true;
    }
  }
  return false;
}

static const void *printed_fact(const tl_program_printer *self, const tl_fact_key *key,
                                tl_fact_anchor anchor, uint32_t id) {
  if (!key->print || key->anchor != anchor || !is_wanted(self, key)) return NULL;
  const void *fact = tl_get_fact(self->module, key, id);
  return fact && !is_superseded(self, key, id) ? fact : NULL;
}

bool tl_has_printed_facts(const tl_program_printer *self, tl_fact_anchor anchor, uint32_t id) {
  for (size_t i = 0; i < self->module->facts.count; i++) {
    if (printed_fact(self, self->module->facts.items[i].key, anchor, id)) return true;
  }
  return false;
}

void tl_print_facts(tl_program_printer *self, tl_fact_anchor anchor, uint32_t id) {
  tl_text *text = self->base.text;
  for (size_t i = 0; i < self->module->facts.count; i++) {
    const tl_fact_key *key = self->module->facts.items[i].key;
    const void *fact = printed_fact(self, key, anchor, id);
    if (!fact) continue;
    tl_text_format(text, " @%s(", key->name);
    key->print(&self->base, fact);
    tl_put(self, ")");
  }
}
