/* The table of passes and pipelines. */
#include "passes/passes.h"

#include "analysis/infer.h"
#include "ir/regions.h"

#include <string.h>

static bool infer_again(tl_module *module, const tl_pass_options *options) {
  const char *mode = options->argument ? options->argument : "fold";
  tl_closing closing = !strcmp(mode, "strict")   ? TL_CLOSE_STRICT
                       : !strcmp(mode, "export") ? TL_CLOSE_EXPORT
                                                 : TL_CLOSE_FOLD;
  return tl_infer(module, &(tl_infer_options){.closing = closing});
}

static const tl_pass table[] = {
    {"anf", .run_module = tl_anf},
    {"bitpack", .run_module = tl_bitpack},
    {"close-scopes", .run_module = infer_again, .arguments = "fold|export|strict"},
    {"convert-layout", .run_module = tl_convert_layout},
    {"cse", .run_module = tl_cse},
    {"dce", .run_module = tl_dce},
    {"dead-stores", .run_module = tl_dead_stores, .only_with = TL_CODE(WRITE_REF)},
    {"dead-values", .run_module = tl_dead_values},
    {"dedup", .run_module = tl_dedup},
    {"direct-calls", .run_module = tl_direct_calls, .only_with = TL_CODE(APPLY)},
    {"drop-clamps", .run_module = tl_drop_clamps, .only_with = TL_CODE(OPERATOR)},
    {"drop-no-ops", .run_module = tl_drop_no_ops},
    {"drop-sequences", .run_module = tl_drop_sequences},
    {"expand", .run_module = tl_expand, .arguments = "Gemm"},
    {"flatten", .run_module = tl_flatten_blocks},
    {"fold-constant", .run_module = tl_fold_constant, .arguments = "file"},
    {"fold-scale", .run_module = tl_fold_scale, .arguments = "file", .rounds = true},
    {"fuse-ops", .run_module = tl_fuse_ops, .arguments = "0|1|2|3"},
    {"group-ops", .run_module = tl_group_ops, .arguments = "0|1|2|3"},
    {"infer-type", .run_module = infer_again},
    {"inline", .run_module = tl_inline},
    {"integer-products", .run_module = tl_integer_products, .rounds = true},
    {"invert-divisors", .run_module = tl_invert_divisors, .rounds = true},
    {"make-splits", .run_module = tl_make_splits},
    {"merge-layers", .run_module = tl_merge_layers, .rounds = true},
    {"merge-moves", .run_module = tl_merge_moves},
    {"merge-pads", .run_module = tl_merge_pads},
    {"merge-projections", .run_module = tl_merge_projections},
    {"merge-signs", .run_module = tl_merge_signs},
    {"merge-slices", .run_module = tl_merge_slices},
    {"narrow-ints", .run = tl_narrow_ints},
    {"partial-eval", .run_module = tl_partial_eval},
    {"quantize", .run_module = tl_quantize, .arguments = "*"},
    {"sccp", .run_module = tl_sccp},
    {"sink-moves", .run_module = tl_sink_moves},
    {"stack-frames", .run_module = tl_stack_frames},
    {"widen-products", .run_module = tl_widen_products},

    /* In straight-line code, folding and dce find nearly all that these would. */
    {"follow-flow", .steps = "direct-calls,sccp,dead-stores,dce,dead-values",
     .only_with = TL_CODE(IF) | TL_CODE(LOOP) | TL_CODE(WHILE) | TL_CODE(CALL) | TL_CODE(APPLY) |
                  TL_CODE(NEW_REF) | TL_CODE(WRITE_REF)},
    {"default",
     .steps = "partial-eval,follow-flow,drop-clamps,dce,fold-scale,fold-constant,cse,dce"},
    /* For a model that is written as ONNX again. */
    {"simplify",
     .steps = "flatten,drop-sequences,repeat(fold-constant=file,dce,drop-no-ops,dce,merge-slices,"
              "merge-moves,merge-signs,merge-pads,dce,merge-layers,fold-constant=file,"
              "dce,fold-scale=file,fold-constant=file,dce,cse,dce),make-splits,cse,dce"},
    /* What the back end starts from: operators that have formulas, in groups. */
    {"to-groups",
     .steps = "flatten,drop-sequences,integer-products,expand,fold-constant,drop-clamps,dce,"
              "drop-no-ops,merge-pads,dce,fold-scale,invert-divisors,widen-products,"
              "sink-moves,convert-layout,stack-frames,sink-moves,"
              "fold-constant,cse,dce,merge-projections,fold-constant,dce,group-ops"},
};

const tl_pass *tl_find_pass(const char *name, size_t length) {
  for (const tl_pass *pass = table; pass < table + TL_COUNT(table); pass++) {
    if (strlen(pass->name) == length && !memcmp(pass->name, name, length)) return pass;
  }
  return NULL;
}

void tl_list_passes(tl_text *text) {
  for (size_t i = 0; i < TL_COUNT(table); i++) {
    tl_text_format(text, "%s%s", i ? ", " : "", table[i].name);
  }
}
