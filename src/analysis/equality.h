/* Alpha-equality and the structural hash of typed modules, which may hold a lone type. tokens.h
 * says what counts. */
#ifndef TL_ANALYSIS_EQUALITY_H
#define TL_ANALYSIS_EQUALITY_H

#include "ir/ir.h"

/* If they differ, `out_ops` gets the op of each at the first difference, or none for no op. */
bool tl_alpha_equal(tl_module *a, tl_module *b, tl_op out_ops[2]);
uint64_t tl_structural_hash(tl_module *module);

#endif
