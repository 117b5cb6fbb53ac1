/* Prints any stage of the IR. */
#ifndef TL_TEXT_PRINT_H
#define TL_TEXT_PRINT_H

#include "ir/ir.h"

void tl_print_module(tl_text *text, tl_module *module);

#endif
