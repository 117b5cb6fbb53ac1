# Builds `vad`, a voice-activity detector in one file, from the silero-vad model (MIT licence).

TENLO ?= tenlo
PYTHON ?= python3
TARGET_FLAGS ?= -march=native
FLAGS = -std=c11 -O2 -Wall -Wextra -DTL_NO_THREADS -fno-math-errno -ffp-contract=fast $(TARGET_FLAGS)
SMALL = -ffunction-sections -fdata-sections -Wl,--gc-sections -s

vad: vad.c silero/silero.c
	$(CC) $(FLAGS) $(SMALL) $(CFLAGS) -Isilero -o $@ $^ -lm

# One stream at 16 kHz: 512 new samples at a time, after the last 64 of the chunk before.
silero/silero.c: silero_vad.onnx
	$(TENLO) compile $< -o silero --name silero --embed-weights --const sr=16000 \
	  --dim input:0=1 --dim input:1=576 --dim state:1=1

silero_vad.onnx:
	$(PYTHON) -m pip download --quiet --disable-pip-version-check --no-deps -d wheel silero-vad==6.3
	$(PYTHON) -m zipfile -e wheel/*.whl wheel
	mv wheel/silero_vad/data/silero_vad.onnx .
	rm -r wheel
