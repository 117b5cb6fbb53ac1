# A thin front for CMake.
#
#   make        builds build/tenlo and build/libtenlo.a

JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
MAKEFLAGS += --no-print-directory

.PHONY: all clean

all:
	@cmake -S . -B build --log-level=WARNING
	@cmake --build build --parallel $(JOBS)

clean:
	rm -rf build
