/* A pass of your own, on the forward rewrite: a negation stays pending through products, until
 * another cancels it or a sum turns into a difference. */
#include <stdio.h>
#include <tenlo/module.h>
#include <tenlo/passes.h>

/* None if it fails, and then the rule declines. */
static tl_value add(tl_rewrite *rewrite, const char *name, const tl_value *operands, size_t count) {
  tl_value result;
  tl_ir_add_operator(tl_rewrite_module(rewrite), tl_rewrite_op(rewrite), name, operands, count,
                     NULL, 0, &result);
  return result;
}

/* The pending work. It is done only for a value that something still uses. */
static tl_value negate(tl_rewrite *rewrite, const tl_pending *pending) {
  return add(rewrite, "Neg", &pending->value, 1);
}

static tl_pending neg_rule(tl_rewrite *rewrite) {
  tl_pending x = tl_rewrite_operand(rewrite, 0);
  return (tl_pending){x.value, x.realise ? NULL : negate, NULL};
}

static tl_pending mul_rule(tl_rewrite *rewrite) {
  tl_pending a = tl_rewrite_operand(rewrite, 0), b = tl_rewrite_operand(rewrite, 1);
  if (!a.realise && !b.realise) return (tl_pending){0};
  tl_value product = add(rewrite, "Mul", (tl_value[]){a.value, b.value}, 2);
  return (tl_pending){product, a.realise && b.realise ? NULL : negate, NULL};
}

static tl_pending add_rule(tl_rewrite *rewrite) {
  tl_pending a = tl_rewrite_operand(rewrite, 0), b = tl_rewrite_operand(rewrite, 1);
  if (!a.realise == !b.realise) return (tl_pending){0};
  tl_value operands[] = {a.realise ? b.value : a.value, a.realise ? a.value : b.value};
  return (tl_pending){.value = add(rewrite, "Sub", operands, 2)};
}

static tl_status absorb_signs(tl_module *module, const char *argument, void *user) {
  (void)argument;
  static const tl_rewrite_rule for_neg = {neg_rule}, for_mul = {mul_rule}, for_add = {add_rule};
  tl_status status = tl_module_set_attribute(module, "Neg", "sign", &for_neg);
  if (!status) status = tl_module_set_attribute(module, "Mul", "sign", &for_mul);
  if (!status) status = tl_module_set_attribute(module, "Add", "sign", &for_add);
  return status ? status : tl_module_rewrite(module, "sign", NULL, user);
}

static const char program[] = "def scaled(v: f32[k], by: f32[k]) { -v * by }\n"
                              "def main(x: f32[n], y: f32[n]) {\n"
                              "  let p = scaled(x, y);\n"
                              "  (y + p, p * -x, Relu(p))\n"
                              "}\n";

int main(void) {
  tl_context *context = tl_context_create();
  if (!context) return 1;
  tl_user_pass own = {"absorb-signs", .run = absorb_signs};
  tl_module *module;
  const char *text;
  tl_status status = tl_module_parse(context, NULL, program, sizeof program - 1, &module);
  if (!status) status = tl_module_infer(module, TL_CLOSE_FOLD);
  if (!status) status = tl_module_run_passes(module, "inline,absorb-signs,dce", &own, 1, NULL);
  if (!status) status = tl_module_print(module, &text);
  fputs(status ? tl_context_error(context) : text, status ? stderr : stdout);
  tl_context_destroy(context);
  return status != TL_OK;
}
