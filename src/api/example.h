/* Makes up sizes at which a model runs. */
#ifndef TL_API_EXAMPLE_H
#define TL_API_EXAMPLE_H

#include "api/bind.h"

/* Sets the binding's `dims` to small sizes that satisfy the contract, if a short search finds
 * any. Sets no message. */
bool tl_pick_dims(tl_binding *binding);

#endif
