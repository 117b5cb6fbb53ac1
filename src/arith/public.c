/* tenlo/arith.h: checks what a caller passes, where the inner interface only asserts. */
#include "arith/public.h"

#include "arith/parse.h"
#include "arith/state.h"
#include "base/hash.h"

#include <string.h>

/* Text writes a shared subterm each time it is used, so a small expression can be vast. */
enum { MAX_PRINTED_SIZE = 1 << 24 };

typedef enum { ANY, INTEGER, CONDITION, VARIABLE } wanted_type;

static bool check(tl_analyzer *analyzer, tl_expr expr, wanted_type wanted) {
  tl_context *context = analyzer->context;
  if (!expr.index || expr.index >= analyzer->nodes.count) {
    return tl_fail(context, "not an expression of this analyzer");
  }
  const tl_node *node = tl_node_of(analyzer, expr);
  if (wanted == INTEGER && node->is_condition) {
    return tl_fail(context, "expected an integer, found a condition");
  }
  if (wanted == CONDITION && !node->is_condition) {
    return tl_fail(context, "expected a condition, found an integer");
  }
  return wanted != VARIABLE || node->kind == TL_EXPR_VAR || tl_fail(context, "expected a variable");
}

static bool check_all(tl_analyzer *analyzer, const tl_expr *exprs, size_t count,
                      wanted_type wanted) {
  for (size_t i = 0; i < count; i++) {
    if (!check(analyzer, exprs[i], wanted)) return false;
  }
  return true;
}

static bool outside_view(tl_analyzer *analyzer) {
  return !analyzer->in_view || tl_fail(analyzer->context, "not allowed in a view's callback");
}

void tl_lend_analyzer(tl_analyzer *analyzer, const char *(*name_of)(void *owner, tl_expr var),
                      void *owner) {
  analyzer->name_of = name_of;
  analyzer->owner = owner;
}

static bool has_view(const tl_analyzer *analyzer, const tl_view *view) {
  for (size_t i = 0; i < analyzer->views.count; i++) {
    const tl_view *own = &analyzer->views.items[i];
    if (own->user == view->user && own->prove == view->prove && own->bounds == view->bounds) {
      return true;
    }
  }
  return false;
}

void tl_borrow_views(tl_analyzer *analyzer, const tl_analyzer *other) {
  for (size_t i = 0; i < other->views.count; i++) {
    tl_view view = other->views.items[i];
    view.release = NULL;
    if (!has_view(analyzer, &view)) TL_PUSH(analyzer->context, &analyzer->views, view);
  }
  tl_forget_answers(analyzer);
}

tl_status tl_analyzer_create(tl_context *context, tl_analyzer **out_analyzer) {
  TL_ENTER(context);
  *out_analyzer = tl_new_analyzer(context);
  (*out_analyzer)->prefers_short = true;
  return TL_LEAVE(context, true);
}

void tl_analyzer_destroy(tl_analyzer *analyzer) {
  if (analyzer && !analyzer->owner) tl_free_analyzer(analyzer);
}

tl_status tl_analyzer_reset(tl_analyzer *analyzer) {
  TL_ENTER(analyzer->context);
  bool ok = outside_view(analyzer) &&
            (!analyzer->owner || tl_fail(analyzer->context, "a module's Analyzer cannot be reset"));
  if (ok) tl_clear_analyzer(analyzer);
  return TL_LEAVE(analyzer->context, ok);
}

static bool has_name(const void *node, const void *name) {
  return !strcmp(((const tl_node *)node)->name, name);
}

static const char *variable_name(void *user, tl_expr var) {
  const tl_analyzer *analyzer = user;
  const char *name = analyzer->owner ? analyzer->name_of(analyzer->owner, var) : NULL;
  return name ? name : tl_var_name(analyzer, var);
}

static tl_expr variable_in(tl_analyzer *analyzer, tl_expr expr, const char *name) {
  tl_expr found = {0};
  tl_expr_list vars = {0};
  tl_variables(analyzer, expr, &vars);
  for (size_t i = 0; i < vars.count; i++) {
    if (!strcmp(variable_name(analyzer, vars.items[i]), name)) found = vars.items[i];
  }
  TL_LIST_FREE(analyzer->context, &vars);
  return found;
}

/* A variable of the owner's is in scope while a view is asked about it, or something is assumed of
 * it, as it is of every dimension and counter. None if no such variable has the name. */
static tl_expr variable_in_scope(tl_analyzer *analyzer, const char *name) {
  tl_expr found =
      analyzer->in_view ? variable_in(analyzer, analyzer->question, name) : (tl_expr){0};
  for (size_t i = analyzer->assumptions.count; i-- && !found.index;) {
    found = variable_in(analyzer, analyzer->assumptions.items[i], name);
  }
  return found;
}

static tl_expr named_variable(void *user, const char *name) {
  tl_analyzer *analyzer = user;
  tl_expr owners = analyzer->owner ? variable_in_scope(analyzer, name) : (tl_expr){0};
  if (owners.index) return owners;
  uint64_t hash = tl_hash_bytes(0, name, strlen(name));
  struct tl_slot *slot = tl_interner_find(&analyzer->names, hash, has_name, name);
  if (slot->item) return ((const tl_node *)slot->item)->self;
  tl_expr var = tl_var(analyzer, name, 0);
  tl_interner_fill(analyzer->context, &analyzer->names, slot, hash, tl_node_of(analyzer, var));
  return var;
}

tl_status tl_analyzer_int(tl_analyzer *analyzer, int64_t value, tl_expr *out_expr) {
  TL_ENTER(analyzer->context);
  *out_expr = tl_int(analyzer, value);
  return TL_LEAVE(analyzer->context, true);
}

tl_status tl_analyzer_var(tl_analyzer *analyzer, const char *name, tl_expr *out_expr) {
  TL_ENTER(analyzer->context);
  bool ok = (name && *name) || tl_fail(analyzer->context, "a variable needs a name");
  if (ok) *out_expr = named_variable(analyzer, name);
  return TL_LEAVE(analyzer->context, ok);
}

static bool check_operands(tl_analyzer *analyzer, tl_expr_kind kind, const tl_expr *args,
                           size_t count) {
  if (kind < TL_EXPR_ADD || kind > TL_EXPR_NOT)
    return tl_fail(analyzer->context, "not an operator");
  size_t arity = 2 + (size_t)(kind == TL_EXPR_SELECT) - (size_t)(kind == TL_EXPR_NOT);
  if (count != arity) {
    return tl_fail(analyzer->context, "expected %zu operands, found %zu", arity, count);
  }
  if (kind != TL_EXPR_SELECT) {
    return check_all(analyzer, args, count, kind >= TL_EXPR_AND ? CONDITION : INTEGER);
  }
  return check(analyzer, args[0], CONDITION) && check(analyzer, args[1], ANY) &&
         check(analyzer, args[2], tl_is_condition(analyzer, args[1]) ? CONDITION : INTEGER);
}

tl_status tl_analyzer_apply(tl_analyzer *analyzer, tl_expr_kind kind, const tl_expr *args,
                            size_t count, tl_expr *out_expr) {
  TL_ENTER(analyzer->context);
  bool ok = check_operands(analyzer, kind, args, count);
  if (ok) *out_expr = tl_build_expr(analyzer, kind, args);
  return TL_LEAVE(analyzer->context, ok);
}

tl_status tl_analyzer_parse(tl_analyzer *analyzer, const char *text, tl_expr *out_expr,
                            tl_expr *out_given) {
  TL_ENTER(analyzer->context);
  bool ok = tl_parse_query(analyzer, text, named_variable, analyzer, out_expr, out_given);
  return TL_LEAVE(analyzer->context, ok);
}

tl_status tl_analyzer_print(tl_analyzer *analyzer, tl_expr expr, const char **out_text) {
  TL_ENTER(analyzer->context);
  bool ok = check(analyzer, expr, ANY) &&
            (tl_node_of(analyzer, expr)->size <= MAX_PRINTED_SIZE ||
             tl_fail(analyzer->context, "the expression is too large to print"));
  if (ok) {
    analyzer->printed.count = 0;
    tl_print_expr(&analyzer->printed, analyzer, expr, variable_name, analyzer);
    *out_text = tl_text_string(&analyzer->printed);
  }
  return TL_LEAVE(analyzer->context, ok);
}

tl_status tl_analyzer_inspect(tl_analyzer *analyzer, tl_expr expr, tl_expr_info *out_info) {
  TL_ENTER(analyzer->context);
  bool ok =
      check(analyzer, expr, ANY) && (out_info->size >= sizeof *out_info ||
                                     tl_fail(analyzer->context, "tl_expr_info.size is not set"));
  if (ok) {
    const tl_node *node = tl_node_of(analyzer, expr);
    out_info->kind = node->kind;
    memcpy(out_info->args, node->args, sizeof node->args);
    out_info->value = node->kind == TL_EXPR_VAR ? 0 : node->value;
    out_info->name = node->kind == TL_EXPR_VAR ? variable_name(analyzer, expr) : NULL;
  }
  return TL_LEAVE(analyzer->context, ok);
}

tl_status tl_analyzer_enter(tl_analyzer *analyzer) {
  TL_ENTER(analyzer->context);
  tl_enter_scope(analyzer);
  analyzer->user_scopes++;
  return TL_LEAVE(analyzer->context, true);
}

tl_status tl_analyzer_leave(tl_analyzer *analyzer) {
  TL_ENTER(analyzer->context);
  bool ok = analyzer->user_scopes || tl_fail(analyzer->context, "no scope to leave");
  if (ok) {
    tl_leave_scope(analyzer);
    analyzer->user_scopes--;
  }
  return TL_LEAVE(analyzer->context, ok);
}

tl_status tl_analyzer_assume(tl_analyzer *analyzer, tl_expr condition) {
  TL_ENTER(analyzer->context);
  bool ok = check(analyzer, condition, CONDITION);
  if (ok) tl_assume(analyzer, condition);
  return TL_LEAVE(analyzer->context, ok);
}

tl_status tl_analyzer_bind(tl_analyzer *analyzer, tl_expr var, tl_expr value) {
  TL_ENTER(analyzer->context);
  bool ok = check(analyzer, var, VARIABLE) && check(analyzer, value, INTEGER);
  if (ok) tl_assume(analyzer, tl_eq(analyzer, var, value));
  return TL_LEAVE(analyzer->context, ok);
}

tl_status tl_analyzer_bind_range(tl_analyzer *analyzer, tl_expr var, tl_expr begin, tl_expr end) {
  TL_ENTER(analyzer->context);
  bool ok =
      check(analyzer, var, VARIABLE) && check_all(analyzer, (tl_expr[]){begin, end}, 2, INTEGER);
  if (ok) tl_bind_range(analyzer, var, begin, end);
  return TL_LEAVE(analyzer->context, ok);
}

tl_expr tl_analyzer_assumption(const tl_analyzer *analyzer, size_t position) {
  const tl_expr_list *all = &analyzer->assumptions;
  return position < all->count ? all->items[position] : (tl_expr){0};
}

tl_status tl_analyzer_prove(tl_analyzer *analyzer, tl_expr condition, tl_truth *out_truth) {
  TL_ENTER(analyzer->context);
  bool ok = check(analyzer, condition, CONDITION);
  if (ok) *out_truth = tl_decide(analyzer, condition);
  return TL_LEAVE(analyzer->context, ok);
}

tl_status tl_analyzer_simplify(tl_analyzer *analyzer, tl_expr expr, tl_expr *out_expr) {
  TL_ENTER(analyzer->context);
  bool ok = check(analyzer, expr, ANY);
  if (ok) *out_expr = tl_simplify(analyzer, expr);
  return TL_LEAVE(analyzer->context, ok);
}

tl_status tl_analyzer_bounds(tl_analyzer *analyzer, tl_expr expr, tl_bounds *out_bounds) {
  TL_ENTER(analyzer->context);
  bool ok = check(analyzer, expr, ANY);
  if (ok) *out_bounds = tl_bounds_of(analyzer, expr);
  return TL_LEAVE(analyzer->context, ok);
}

tl_status tl_analyzer_modular(tl_analyzer *analyzer, tl_expr expr, tl_modular *out_modular) {
  TL_ENTER(analyzer->context);
  bool ok = check(analyzer, expr, ANY);
  if (ok) *out_modular = tl_modular_of(analyzer, expr);
  return TL_LEAVE(analyzer->context, ok);
}

static bool check_ranges(tl_analyzer *analyzer, const tl_interval *ranges, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (ranges[i].low.index && !check(analyzer, ranges[i].low, INTEGER)) return false;
    if (ranges[i].high.index && !check(analyzer, ranges[i].high, INTEGER)) return false;
  }
  return true;
}

tl_status tl_analyzer_interval(tl_analyzer *analyzer, tl_expr expr, const tl_expr *vars,
                               const tl_interval *ranges, size_t count, tl_interval *out_interval) {
  TL_ENTER(analyzer->context);
  bool ok = check(analyzer, expr, INTEGER) && check_all(analyzer, vars, count, VARIABLE) &&
            check_ranges(analyzer, ranges, count);
  if (ok) *out_interval = tl_interval_of(analyzer, expr, vars, ranges, count);
  return TL_LEAVE(analyzer->context, ok);
}

tl_status tl_analyzer_linear_form(tl_analyzer *analyzer, tl_expr expr, const tl_expr *vars,
                                  size_t count, tl_expr *out_coefficients, tl_expr *out_base) {
  TL_ENTER(analyzer->context);
  bool ok = check(analyzer, expr, INTEGER) && check_all(analyzer, vars, count, VARIABLE);
  if (ok && !tl_linear_form(analyzer, expr, vars, count, out_coefficients, out_base)) {
    out_base->index = 0;
  }
  return TL_LEAVE(analyzer->context, ok);
}

tl_status tl_analyzer_add_view(tl_analyzer *analyzer, const tl_view *view) {
  TL_ENTER(analyzer->context);
  bool ok = outside_view(analyzer) &&
            (view->size >= sizeof *view || tl_fail(analyzer->context, "tl_view.size is not set"));
  if (ok) {
    TL_PUSH(analyzer->context, &analyzer->views, *view);
    tl_forget_answers(analyzer);
  }
  return TL_LEAVE(analyzer->context, ok);
}
