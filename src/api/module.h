/* Modules, for the rest of the API. */
#ifndef TL_API_MODULE_H
#define TL_API_MODULE_H

#include "analysis/infer.h"
#include "passes/passes.h"
#include "tenlo/passes.h"

/* A new, inferred module of the model, whatever its format. NULL on failure. */
tl_module *tl_module_of(tl_model *model, tl_infer_options options);
/* As tl_module_type says. */
const tl_type *tl_type_of_module(tl_module *module);
/* Whether it was read from the text of a lowered program, on which no pass can run. */
bool tl_is_lowered(const tl_module *module);
/* Runs a list of passes, which may name those of a user. */
bool tl_run_with_own(tl_module *module, const char *passes, const tl_user_pass *own, size_t count,
                     tl_pass_options options);

#endif
