/* Prints, for each 32 ms of a WAV file, when it starts and the probability that it is speech.
 *
 *   ./vad FILE.wav    16-bit PCM at 16 kHz; of several channels it hears the mean
 *   ./vad -           the same from standard input, as it arrives
 *
 * The model's memory is all static, and its state is updated in place. */
#include "silero.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RATE = 16000, CONTEXT = 64, CHUNK = 512 };

_Static_assert(SILERO_SIZE_OF_INPUT_input == (CONTEXT + CHUNK) * sizeof(float), "another chunk");
_Static_assert(SILERO_MAY_ALIAS(SILERO_OUTPUT_stateN, SILERO_INPUT_state),
               "the state needs a copy");

typedef struct {
  const char *name;
  FILE *file;
  uint32_t channels;
  uint32_t left; /* bytes of samples; a recorder that cannot know says the most */
} wav;

static _Noreturn void fail(const char *what, const char *why) {
  fprintf(stderr, "vad: %s: %s\n", what, why);
  exit(1);
}

static uint32_t read_number(const wav *in, int bytes) {
  uint32_t number = 0;
  for (int i = 0; i < bytes; i++) {
    int byte = getc(in->file);
    if (byte == EOF) fail(in->name, "it ends before its samples");
    number |= (uint32_t)byte << 8 * i;
  }
  return number;
}

static uint32_t tag_of(const char *text) {
  uint32_t tag = 0;
  for (int i = 0; i < 4; i++) tag |= (uint32_t)text[i] << 8 * i;
  return tag;
}

static void skip(const wav *in, uint64_t bytes) {
  while (bytes--) read_number(in, 1);
}

/* Returns how many of the chunk's bytes it has read. */
static uint32_t read_format(wav *in, uint32_t size) {
  enum { PCM = 1, EXTENSIBLE = 0xfffe, PLAIN_SIZE = 16, TO_SUBFORMAT = 8 };
  uint32_t format = read_number(in, 2), read = PLAIN_SIZE;
  in->channels = read_number(in, 2);
  uint32_t rate = read_number(in, 4);
  skip(in, 6);
  uint32_t bits = read_number(in, 2);
  if (format == EXTENSIBLE) {
    skip(in, TO_SUBFORMAT);
    format = read_number(in, 2);
    read += TO_SUBFORMAT + 2;
  }
  if (size < read || format != PCM || bits != 16 || rate != RATE || !in->channels) {
    fail(in->name, "it must be 16-bit PCM at 16 kHz");
  }
  return read;
}

static void read_header(wav *in) {
  bool is_riff = read_number(in, 4) == tag_of("RIFF");
  skip(in, 4);
  if (!is_riff || read_number(in, 4) != tag_of("WAVE")) fail(in->name, "it is not a WAV file");
  for (;;) {
    uint32_t tag = read_number(in, 4), size = in->left = read_number(in, 4);
    if (tag == tag_of("data")) break;
    uint32_t read = tag == tag_of("fmt ") ? read_format(in, size) : 0;
    skip(in, (uint64_t)size + size % 2 - read);
  }
  if (!in->channels) fail(in->name, "its samples come before their format");
}

static bool read_sample(wav *in, float *out_sample) {
  int64_t sum = 0;
  for (uint32_t channel = 0; channel < in->channels; channel++, in->left -= 2) {
    unsigned char bytes[2];
    if (in->left < 2 || fread(bytes, 2, 1, in->file) != 1) return false;
    sum += (bytes[1] << 8 | bytes[0]) - (bytes[1] >> 7 << 16);
  }
  *out_sample = (float)sum / 32768 / (float)in->channels;
  return true;
}

/* The last one is filled with silence. */
static bool read_chunk(wav *in, float *samples) {
  size_t count = 0;
  while (count < CHUNK && read_sample(in, &samples[count])) count++;
  memset(samples + count, 0, (CHUNK - count) * sizeof *samples);
  if (ferror(in->file)) fail(in->name, "cannot read it");
  return count > 0;
}

int main(int argc, char **argv) {
  static _Alignas(TL_MODEL_ALIGNMENT) char workspace[SILERO_WORKSPACE_SIZE(1)];
  static float audio[CONTEXT + CHUNK], state[SILERO_SIZE_OF_INPUT_state / sizeof(float)], speech;
  const void *inputs[] = {[SILERO_INPUT_input] = audio, [SILERO_INPUT_state] = state};
  void *outputs[] = {[SILERO_OUTPUT_output] = &speech, [SILERO_OUTPUT_stateN] = state};

  if (argc != 2) fail("usage", "vad FILE.wav");
  wav in = {argv[1], .file = strcmp(argv[1], "-") ? fopen(argv[1], "rb") : stdin};
  if (!in.file) fail(in.name, "cannot open it");
  read_header(&in);

  tl_model_call call;
  tl_model_error error;
  if (silero_init(&call, NULL, 0, &error)) fail("cannot start", error.message);
  call.inputs = inputs;
  call.outputs = outputs;
  call.workspace = workspace;
  call.workspace_size = sizeof workspace;

  for (int64_t chunk = 0; read_chunk(&in, audio + CONTEXT); chunk++) {
    if (silero_run(&call, &error)) fail("cannot run", error.message);
    memcpy(audio, audio + CHUNK, CONTEXT * sizeof *audio);
    printf("%.3f %.6f\n", (double)chunk * CHUNK / RATE, speech);
    fflush(stdout);
  }
  return fclose(in.file) != 0;
}
