/* Programs in the `.tl` language: reading, checking and printing them.
 *
 * A module holds definitions, or one type. An expression is a definition without parameters, which
 * may have free variables. A module, and every text that these functions give, lasts as long as its
 * context. A message lists all the errors that were found, each with its line and a caret. */
#ifndef TENLO_MODULE_H
#define TENLO_MODULE_H

#include "tenlo/ir.h"
#include "tenlo/model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What inference does when the type of a dataflow block's output names a local of the block. */
typedef enum {
  TL_CLOSE_FOLD = 0,   /* use the local's definition, or else forget that dimension */
  TL_CLOSE_EXPORT = 1, /* make the local an output too */
  TL_CLOSE_STRICT = 2, /* refuse */
  /* Take the program at its word: refuse if a `let` says such a type, and else fold. A name that a
   * definition binds twice is then an error too. */
  TL_CLOSE_AS_WRITTEN = 3
} tl_closing;

/* Parses `size` bytes, which it copies; an expression becomes "main". `path` is for messages, and
 * says in which folder the weights are. It may be NULL. */
TL_API tl_status tl_module_parse(tl_context *context, const char *path, const char *text,
                                 size_t size, tl_module **out_module);
/* Checks kinds and scopes, infers the types, and makes names distinct. Other functions need that
 * done. After a failure the module can only be printed. */
TL_API tl_status tl_module_infer(tl_module *module, tl_closing closing);
/* A new, inferred module with the program of a model, which may be ONNX or `.tl`. */
TL_API tl_status tl_model_module(tl_model *model, tl_closing closing, tl_module **out_module);

/* Adds definitions to an inferred module, and infers them. They may call themselves, each other and
 * those that it has. After a failure the module is as it was. */
TL_API tl_status tl_module_add(tl_module *module, const char *text);
/* The type of an expression, which may name the module's definitions. The module stays as it is. */
TL_API tl_status tl_module_type_of(tl_module *module, const char *expression,
                                   const char **out_type);
/* The type of a definition. For NULL it is that of the module: of its type or its expression, of
 * "main", or else the tuple of all its definitions. */
TL_API tl_status tl_module_type(tl_module *module, const char *name, const char **out_type);

/* Hands an Analyzer, of any context, to the passes that run on an inferred module from now on. What
 * it assumes, which must be about the dimensions and ints of "main", joins the input contract. Its
 * plug-in views are asked by the module's own Analyzer, so it must last while the module is used.
 */
TL_API tl_status tl_module_consult(tl_module *module, tl_analyzer *analyzer);

/* Checks that every value is typed and used in its scope, in types as well. */
TL_API tl_status tl_module_verify(tl_module *module);
/* The names of the free variables, or of those that only types mention, in post-order. */
TL_API tl_status tl_module_free_variables(tl_module *module, bool of_types,
                                          const char *const **out_names, size_t *out_count);

/* Whether two inferred modules of one context are alpha-equal: the difference is NULL if so, and
 * else says where it is. Equal modules have equal hashes, within one version of tenlo. */
TL_API tl_status tl_module_compare(tl_module *a, tl_module *b, const char **out_difference);
TL_API tl_status tl_module_hash(tl_module *module, uint64_t *out_hash);

/* The text has every type and every constant's elements. */
TL_API tl_status tl_module_print(tl_module *module, const char **out_text);
/* Writes a `.tl` file, and large constants to PATH.weights. */
TL_API tl_status tl_module_save(tl_module *module, const char *path);

#ifdef __cplusplus
}
#endif
#endif
