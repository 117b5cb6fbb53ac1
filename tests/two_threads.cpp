// Runs the compiled example model from two threads at once, at different sizes, from C++.
#include "model.h"

#include <cstdlib>
#include <fstream>
#include <future>
#include <vector>

struct alignas(TL_MODEL_ALIGNMENT) Line {
  char bytes[TL_MODEL_ALIGNMENT];
};

static std::vector<Line> aligned(size_t size) { return std::vector<Line>(size / sizeof(Line) + 1); }

static std::vector<float> classify(tl_model_call call, int64_t batch, int64_t sequence) {
  int64_t dims[MODEL_DIM_COUNT] = {batch, sequence};
  tl_model_error error;
  if (model_plan(dims, 1, nullptr, nullptr, &call.workspace_size, &error)) std::abort();
  std::vector<Line> workspace = aligned(call.workspace_size);
  std::vector<int64_t> tokens(batch * sequence, batch);
  std::vector<float> classes(batch * 3);
  const void *inputs[] = {tokens.data()};
  void *outputs[] = {classes.data()};
  call.dims = dims;
  call.inputs = inputs;
  call.outputs = outputs;
  call.workspace = workspace.data();
  if (model_run(&call, &error)) std::abort();
  return classes;
}

static bool always_gives(std::vector<float> expected, tl_model_call call, int64_t batch) {
  for (int i = 0; i < 300; i++) {
    if (classify(call, batch, 9 * batch) != expected) return false;
  }
  return true;
}

int main() {
  std::ifstream file("model.weights", std::ios::binary | std::ios::ate);
  tl_model_call call = {};
  call.weights_size = file.tellg();
  std::vector<Line> weights = aligned(call.weights_size);
  file.seekg(0).read(reinterpret_cast<char *>(weights.data()), call.weights_size);
  call.weights = weights.data();
  std::vector<float> small = classify(call, 2, 18), large = classify(call, 5, 45);
  auto other = std::async(std::launch::async, always_gives, small, call, 2);
  return always_gives(large, call, 5) && other.get() ? 0 : 1;
}
