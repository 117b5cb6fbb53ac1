/* tenlo calibrate */
#include "cli.h"
#include "tenlo/passes.h"

#include <stdlib.h>

static tl_status read_sample(invocation *call, const char *path, tl_sample *out_sample) {
  out_sample->name = path;
  tl_status status =
      tl_read_npz(call->context, path, &out_sample->inputs, &out_sample->input_count);
  for (size_t i = 0; !status && i < out_sample->input_count; i++)
    status = tl_model_expect_input(call->model, out_sample->inputs[i].name);
  return status;
}

static bool calibrate(invocation *call) {
  tl_sample *samples = grow(NULL, call->argument_count, sizeof *samples);
  size_t count = 0;
  tl_status status = TL_OK;
  for (size_t i = 0; !status && i < call->argument_count; i++) {
    if (call->arguments[i].which == SAMPLES)
      status = read_sample(call, call->arguments[i].text, &samples[count++]);
  }
  tl_session_options session = session_options(call);
  tl_calibrate_options options = {sizeof options, &session, value_of(call, LEAST_SQUARES) != NULL};
  if (!status)
    status =
        tl_model_calibrate(call->model, samples, count, value_of(call, OUTPUT_MODEL), &options);
  free(samples);
  return succeeds(call, status);
}

const command calibrate_command = {
    "calibrate",
    "MODEL --inputs FEED.npz... -o FILE [OPTION...]",
    "Record the range of each tensor on sample inputs, for the pass 'quantize'",
    MODEL_FLAGS | BIT(OUTPUT_MODEL) | BIT(SAMPLES) | BIT(LEAST_SQUARES) | BIT(THREADS) |
        BIT(INTERPRET),
    BIT(OUTPUT_MODEL) | BIT(SAMPLES),
    .run = calibrate,
};
