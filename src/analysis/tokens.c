#include "analysis/tokens.h"

#include "base/hash.h"
#include "ir/constants.h"
#include "ir/function.h"
#include "ir/ints.h"

#include <stdlib.h>
#include <string.h>

/* How the stream speaks of a value. */
typedef struct {
  enum { FREE, ABSENT, BOUND, NUMBER, TRUTH, TENSOR } kind;
  int64_t
      number; /* of the binder, the literal itself, a tensor's digest, or a free value's index */
} reference;

typedef struct {
  tl_module *module;
  tl_token_sink *sink;
  void *user;
  bool has_ended;
  tl_op op;
  tl_arena arena;
  reference *references; /* by value */
  bool *is_used;         /* likewise */
  int64_t binders;
  tl_op_list functions; /* in the order of their numbers */
  tl_map function_number;
  /* The canonical form orders variables by age, so dimensions are rebuilt over twins of the
   * variables, which are made in the order of the binders. */
  tl_map twin_of;
  tl_expr_list twins;
  TL_LIST(reference) twinned;
} stream;

bool tl_hash_token(void *hash, tl_structure_token token, tl_op op) {
  (void)op;
  uint64_t *so_far = hash;
  *so_far = token.bytes ? tl_hash_bytes(*so_far, token.bytes, token.word)
                        : tl_hash_word(*so_far, token.word);
  return true;
}

static void put_token(stream *self, tl_structure_token token) {
  self->has_ended = self->has_ended || !self->sink(self->user, token, self->op);
}

static void put(stream *self, int64_t word) {
  put_token(self, (tl_structure_token){(uint64_t)word, NULL});
}

static void put_bytes(stream *self, const void *bytes, size_t size) {
  put_token(self, (tl_structure_token){size, size ? bytes : ""});
}

static void put_string(stream *self, const char *string) {
  put_bytes(self, string, string ? strlen(string) : 0);
}

static void put_tensor(stream *self, const tl_tensor *tensor) {
  put(self, tensor->dtype);
  put_bytes(self, tensor->shape, (size_t)tensor->rank * sizeof *tensor->shape);
  put_bytes(self, tensor->data, tl_byte_count(tensor));
}

/* Values. */

/* Text may hold no more of a large constant than its type and its digest. */
static reference constant_reference(stream *self, tl_op op) {
  const tl_type *type = tl_type_of(self->module, tl_result(self->module, op, 0));
  uint64_t digest = tl_hash_word(tl_constant_digest(self->module, op), type->dtype);
  for (int axis = 0; axis < type->rank; axis++) {
    int64_t size = 0;
    tl_as_int(self->module->analyzer, type->dims[axis], &size);
    digest = tl_hash_word(digest, (uint64_t)size);
  }
  return (reference){TENSOR, (int64_t)digest};
}

static reference reference_to(const stream *self, tl_value value) {
  if (!value.index) return (reference){ABSENT, 0};
  reference known = self->references[value.index];
  return known.kind == FREE ? (reference){FREE, value.index} : known;
}

static void put_reference(stream *self, reference to) {
  put(self, to.kind);
  if (to.kind == FREE) {
    put_string(self, tl_name_of(self->module, (tl_value){(uint32_t)to.number}));
  } else {
    put(self, to.number);
  }
}

static reference new_binder(stream *self) { return (reference){BOUND, self->binders++}; }

static tl_expr twin_for(stream *self, reference to) {
  tl_module *module = self->module;
  if (to.kind == NUMBER || to.kind == TRUTH) return tl_int(module->analyzer, to.number);
  uint64_t key = tl_pair_key(to.kind, (uint32_t)to.number);
  if (!tl_map_get(&self->twin_of, key)) {
    TL_PUSH(module->context, &self->twins,
            tl_var(module->analyzer, "twin", (uint32_t)self->twins.count));
    TL_PUSH(module->context, &self->twinned, to);
    tl_map_put(module->context, &self->twin_of, key, (uint32_t)self->twins.count);
  }
  return self->twins.items[tl_map_get(&self->twin_of, key) - 1];
}

static void stand_for(stream *self, tl_value value, reference to) {
  self->references[value.index] = to;
  if (tl_var_of(self->module, value).index) twin_for(self, to);
}

/* Index expressions. */

static bool as_literal(const stream *self, tl_expr expr, reference *out) {
  out->kind = tl_is_condition(self->module->analyzer, expr) ? TRUTH : NUMBER;
  return tl_as_int(self->module->analyzer, expr, &out->number);
}

/* An op that only computes or packs, whether the program has it as one or not. */
static reference put_simple_op(stream *self, tl_opcode code, int64_t variant, const reference *args,
                               size_t count) {
  put(self, code);
  put(self, variant);
  put(self, (int64_t)count);
  for (size_t i = 0; i < count; i++) put_reference(self, args[i]);
  return new_binder(self);
}

/* As if each operator of the expression were an op of its own, from left to right. */
static reference put_computation(stream *self, tl_expr expr) {
  const tl_analyzer *analyzer = self->module->analyzer;
  tl_value named = tl_named_by(self->module, expr);
  reference args[3] = {reference_to(self, named), {NUMBER, 1}, {NUMBER, 0}};
  const tl_type *type = tl_type_of(self->module, named);
  if (type && type->kind == TL_TYPE_BOOL && !tl_is_condition(analyzer, expr)) {
    return put_simple_op(self, TL_OP_INDEX, TL_EXPR_SELECT, args, 3);
  }
  if (named.index || self->has_ended || as_literal(self, expr, &args[0])) return args[0];
  size_t arity = (size_t)tl_arity(analyzer, expr);
  for (size_t i = 0; i < arity; i++)
    args[i] = put_computation(self, tl_arg(analyzer, expr, (int)i));
  return put_simple_op(self, TL_OP_INDEX, tl_kind_of(analyzer, expr), args, arity);
}

static tl_expr twin_of_var(void *user, tl_expr var) {
  stream *self = user;
  return twin_for(self, reference_to(self, tl_value_of(self->module, var)));
}

static void put_twinned(stream *self, tl_expr expr) {
  const tl_analyzer *analyzer = self->module->analyzer;
  reference literal;
  put(self, tl_kind_of(analyzer, expr));
  if (as_literal(self, expr, &literal)) put(self, literal.number);
  if (tl_kind_of(analyzer, expr) == TL_EXPR_VAR)
    put_reference(self, self->twinned.items[tl_var_tag(analyzer, expr)]);
  for (int i = 0; i < tl_arity(analyzer, expr); i++) put_twinned(self, tl_arg(analyzer, expr, i));
}

static void put_dims(stream *self, const tl_expr *dims, size_t count) {
  tl_analyzer *analyzer = self->module->analyzer;
  put(self, (int64_t)count);
  for (size_t i = 0; i < count; i++) {
    if (!dims[i].index) {
      put(self, -1);
      continue;
    }
    tl_expr twin = tl_substitute(analyzer, dims[i], twin_of_var, self);
    put_twinned(self, tl_arity(analyzer, twin) ? tl_simplify(analyzer, twin) : twin);
  }
}

/* Types. */

static void put_type(stream *self, const tl_type *type) {
  put(self, type ? (int64_t)type->kind : -1);
  if (!type) return;
  switch (type->kind) {
  case TL_TYPE_ELEMENT: put(self, type->dtype); break;
  case TL_TYPE_TENSOR:
    put(self, type->dtype);
    put_dims(self, type->dims, (size_t)type->rank);
    put_type(self, type->element);
    put_type(self, type->shape);
    break;
  case TL_TYPE_SHAPE: put_dims(self, type->extents, type->count); break;
  case TL_TYPE_VARIABLE: put_reference(self, reference_to(self, type->variable)); break;
  case TL_TYPE_KIND: put(self, type->sort); break;
  case TL_TYPE_FORALL:
    for (size_t i = 0; i < type->count; i++) {
      stand_for(self, type->binders[i], new_binder(self));
      put(self, tl_sort_of(self->module, type->binders[i]));
    }
    put(self, -1);
    break;
  default: break;
  }
  if (tl_has_items(type)) put(self, (int64_t)type->count);
  for (size_t i = 0; tl_has_items(type) && i < type->count; i++) put_type(self, type->items[i]);
  if (type->kind == TL_TYPE_FUNCTION || type->kind == TL_TYPE_FORALL) put_type(self, type->result);
}

/* For a type that follows from the rest of the program. */
static void put_outline(stream *self, const tl_type *type) {
  put(self, type ? (int64_t)tl_pair_key(type->kind, type->dtype) : -1);
  put(self, type ? type->rank : -1);
}

/* Attributes and definitions. */

static int64_t number_function(stream *self, tl_op def) {
  if (!tl_map_get(&self->function_number, def.index)) {
    TL_PUSH(self->module->context, &self->functions, def);
    tl_map_put(self->module->context, &self->function_number, def.index,
               (uint32_t)self->functions.count);
  }
  return tl_map_get(&self->function_number, def.index);
}

static int by_attr_name(const void *a, const void *b) {
  return strcmp(((const tl_attr *)a)->name, ((const tl_attr *)b)->name);
}

/* Messages, and what is said in another way. */
static bool is_left_out(const tl_attr *attr, tl_opcode code) {
  static const char *const names[] = {"block",  "declared", "label", "name",
                                      "public", "reasons",  "what"};
  for (size_t i = 0; i < TL_COUNT(names) && code != TL_OP_OPERATOR; i++) {
    if (!strcmp(attr->name, names[i])) return true;
  }
  return false;
}

static void put_attr(stream *self, const tl_attr *attr) {
  put_string(self, attr->name);
  /* An empty list does not show what it is a list of. */
  put(self, attr->count ? (int64_t)attr->kind : -1);
  switch (attr->kind) {
  case TL_ATTR_INT:
  case TL_ATTR_INTS: put_bytes(self, attr->ints, attr->count * sizeof *attr->ints); break;
  case TL_ATTR_FLOAT:
  case TL_ATTR_FLOATS: put_bytes(self, attr->floats, attr->count * sizeof *attr->floats); break;
  case TL_ATTR_TENSOR: put_tensor(self, attr->tensor); break;
  default:
    for (size_t i = 0; i < attr->count; i++) put_string(self, attr->strings[i]);
    put_string(self, NULL);
  }
}

static void put_attrs(stream *self, tl_op op, const tl_op_parts *parts) {
  tl_op callee = parts->code == TL_OP_CALL || parts->code == TL_OP_GLOBAL
                     ? tl_callee(self->module, op)
                     : (tl_op){0};
  if (callee.index) {
    put(self, number_function(self, callee));
    return;
  }
  tl_attr *sorted = TL_COPY(&self->arena, parts->attrs, parts->attr_count);
  qsort(sorted, parts->attr_count, sizeof *sorted, by_attr_name);
  for (size_t i = 0; i < parts->attr_count; i++) {
    if (!is_left_out(&sorted[i], parts->code)) put_attr(self, &sorted[i]);
  }
  put(self, -1);
}

/* Ops and regions. */

static void put_op(stream *self, tl_op op);

static void put_params(stream *self, tl_region region) {
  tl_module *module = self->module;
  tl_opcode code = tl_code(module, tl_owner(module, region));
  size_t count = tl_param_count(module, region);
  put(self, (int64_t)count);
  for (size_t i = 0; i < count; i++) stand_for(self, tl_param(module, region, i), new_binder(self));
  for (size_t i = 0; i < count; i++) {
    /* A closure's first parameter is itself. */
    bool is_chosen = code == TL_OP_DEF || (code == TL_OP_CLOSURE && i);
    (is_chosen ? put_type : put_outline)(self, tl_type_of(module, tl_param(module, region, i)));
  }
}

static reference *new_references(stream *self, size_t count) {
  return TL_NEW(&self->arena, reference, count);
}

/* Text has one value, a tuple, where a branch or a function yields several. */
static void put_body(stream *self, tl_region region) {
  tl_module *module = self->module;
  TL_EACH_OP (module, region, op) {
    if (!self->has_ended) put_op(self, op);
  }
  self->op = tl_owner(module, region);
  size_t count = tl_yield_count(module, region);
  reference *yields = new_references(self, count + 1);
  for (size_t i = 0; i < count; i++) yields[i] = reference_to(self, tl_yield(module, region, i));
  tl_opcode code = tl_code(module, self->op);
  if (count != 1 && (code == TL_OP_IF || code == TL_OP_DEF || code == TL_OP_CLOSURE)) {
    yields[0] = put_simple_op(self, TL_OP_TUPLE, 0, yields, count);
    count = 1;
  }
  put(self, -1 - (int64_t)count);
  for (size_t i = 0; i < count; i++) put_reference(self, yields[i]);
}

/* Handles an op that only gives a name to something. */
static bool put_naming(stream *self, tl_op op, const tl_op_parts *parts) {
  tl_value result = tl_result(self->module, op, 0);
  int64_t binders = self->binders;
  reference named;
  switch (parts->code) {
  case TL_OP_CONSTANT: named = constant_reference(self, op); break;
  case TL_OP_COPY: named = reference_to(self, tl_operand(self->module, op, 0)); break;
  case TL_OP_INDEX: named = put_computation(self, parts->exprs[0]); break;
  default: return false;
  }
  stand_for(self, result, named);
  if (self->is_used[result.index] || self->binders > binders) return true;
  put(self, TL_OP_COPY);
  put_reference(self, named);
  return true;
}

/* Whether text spells the op's index expressions out as values, rather than as dimensions. */
static bool computes_exprs(tl_opcode code) {
  return code == TL_OP_IF || code == TL_OP_LOOP || code == TL_OP_CHECK || code == TL_OP_ELEMENT ||
         code == TL_OP_OPERATOR;
}

static void put_details(stream *self, tl_op op, const tl_op_parts *parts) {
  bool is_call = parts->code == TL_OP_CALL;
  put(self, parts->code == TL_OP_OPERATOR ? parts->version : 0);
  put_attrs(self, op, parts);
  if (parts->code == TL_OP_CLOSURE) return;
  if (is_call && tl_inputs_determine(self->module, tl_callee(self->module, op))) return;
  if (!computes_exprs(parts->code)) put_dims(self, parts->exprs, parts->expr_count);
  for (size_t i = 0; i < parts->type_count && parts->code != TL_OP_OPERATOR; i++)
    put_type(self, parts->types[i]);
}

static void put_op(stream *self, tl_op op) {
  tl_module *module = self->module;
  tl_op_parts parts = tl_parts(module, op);
  self->op = op;
  if (put_naming(self, op, &parts)) return;
  size_t count = parts.operand_count + (computes_exprs(parts.code) ? parts.expr_count : 0);
  reference *args = new_references(self, count);
  for (size_t i = 0; i < count; i++) {
    args[i] = i < parts.operand_count ? reference_to(self, tl_operand(module, op, i))
                                      : put_computation(self, parts.exprs[i - parts.operand_count]);
  }
  reference whole = put_simple_op(self, parts.code, parts.variant, args, count);
  for (size_t i = 0; i < parts.region_count; i++) {
    put_params(self, parts.regions[i]);
    put_body(self, parts.regions[i]);
  }
  bool is_plain = parts.code == TL_OP_IF || parts.code == TL_OP_TUPLE || parts.code == TL_OP_FIELD;
  bool is_unpacked = parts.code == TL_OP_IF && parts.result_count > 1;
  for (size_t i = 0; i < parts.result_count; i++) {
    tl_value result = tl_result(module, op, i);
    stand_for(self, result,
              is_unpacked ? put_simple_op(self, TL_OP_FIELD, (int64_t)i, &whole, 1)
              : i         ? new_binder(self)
                          : whole);
    if (!is_plain) put_outline(self, tl_type_of(module, result));
  }
  if (!is_plain) put_details(self, op, &parts);
}

static int by_word(const void *a, const void *b) {
  uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
  return (left > right) - (left < right);
}

/* The order of the conditions means nothing, so each is hashed, and the hashes are sorted. */
static void put_contract(stream *self, const tl_expr *conditions, size_t count) {
  tl_token_sink *sink = self->sink;
  void *user = self->user;
  uint64_t *hashes = TL_NEW(&self->arena, uint64_t, count);
  self->sink = tl_hash_token;
  for (size_t i = 0; i < count; i++) {
    self->user = &hashes[i];
    put_dims(self, &conditions[i], 1);
  }
  self->sink = sink;
  self->user = user;
  qsort(hashes, count, sizeof *hashes, by_word);
  put(self, (int64_t)count);
  for (size_t i = 0; i < count; i++) put(self, (int64_t)hashes[i]);
}

static void put_function(stream *self, tl_op def) {
  tl_module *module = self->module;
  tl_op_parts parts = tl_parts(module, def);
  self->op = def;
  put_string(self, tl_is_public(module, def) ? tl_function_name(module, def) : NULL);
  put_attrs(self, def, &parts);
  put_params(self, tl_body(module, def));
  put_contract(self, parts.exprs, parts.expr_count);
  put_body(self, tl_body(module, def));
  put_type(self, tl_result_type(module, def));
}

typedef struct {
  const char *name;
  tl_op def;
} named_function;

static int by_function_name(const void *a, const void *b) {
  return strcmp(((const named_function *)a)->name, ((const named_function *)b)->name);
}

/* The public definitions by name, then the others as they are first named, and then the rest. */
static void put_functions(stream *self) {
  tl_module *module = self->module;
  TL_LIST(named_function) roots = {0};
  TL_EACH_OP (module, module->top, def) {
    if (tl_is_public(module, def))
      TL_PUSH(module->context, &roots, (named_function){tl_function_name(module, def), def});
  }
  if (roots.count) qsort(roots.items, roots.count, sizeof *roots.items, by_function_name);
  TL_EACH_OP (module, module->top, def)
    TL_PUSH(module->context, &roots, (named_function){.def = def});
  for (size_t i = 0, done = 0; i < roots.count; i++) {
    number_function(self, roots.items[i].def);
    while (done < self->functions.count) put_function(self, self->functions.items[done++]);
  }
  TL_LIST_FREE(module->context, &roots);
}

static void mark_used(stream *self, tl_region region, tl_value_list *uses) {
  tl_module *module = self->module;
  TL_EACH_OP (module, region, op) {
    tl_uses(module, op, uses);
    while (uses->count) self->is_used[TL_POP(uses).index] = true;
    for (size_t i = 0; i < tl_parts(module, op).region_count; i++)
      mark_used(self, tl_region_of(module, op, i), uses);
  }
  for (size_t i = 0; i < tl_yield_count(module, region); i++)
    self->is_used[tl_yield(module, region, i).index] = true;
}

void tl_stream_tokens(tl_module *module, tl_token_sink *sink, void *user) {
  tl_context *context = module->context;
  stream self = {module,
                 sink,
                 user,
                 .arena = {.context = context},
                 .references = tl_alloc(context, module->values.count, sizeof(reference)),
                 .is_used = tl_alloc(context, module->values.count, sizeof(bool))};
  tl_value_list uses = {0};
  mark_used(&self, module->top, &uses);
  put_type(&self, module->lone_type);
  put_functions(&self);
  self.op = (tl_op){0};
  put(&self, INT64_MIN);
  tl_arena_free(&self.arena);
  tl_free(context, self.references);
  tl_free(context, self.is_used);
  TL_LIST_FREE(context, &uses);
  TL_LIST_FREE(context, &self.functions);
  TL_LIST_FREE(context, &self.twins);
  TL_LIST_FREE(context, &self.twinned);
  tl_map_free(context, &self.function_number);
  tl_map_free(context, &self.twin_of);
}
