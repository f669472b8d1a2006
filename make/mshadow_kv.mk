# The flags that a program needs to use mshadow_kv. Include this file, then:
#
#   $(CXX) $(MSHADOW_CXXFLAGS) main.cc $(MSHADOW_LDFLAGS)             # CPU only
#   $(NVCC) $(MSHADOW_NVCCFLAGS) main.cu $(MSHADOW_NVCC_LDFLAGS)      # CPU and GPU
#
# They hold no optimisation, warning or fast-math flags: those are the program's choice.

MSHADOW_ROOT := $(abspath $(dir $(lastword $(MAKEFILE_LIST)))..)

# Empty for a CPU-only build.
NVCC ?= $(shell PATH="$$PATH:/usr/local/cuda/bin" command -v nvcc)

# The GPUs of this machine, or the H100 where it has none.
MSHADOW_CUDA_ARCH ?= $(if $(shell nvidia-smi -L 2>/dev/null | grep ^GPU),native,sm_90)

# Empty to run CPU loops on one thread.
MSHADOW_OPENMP ?= -fopenmp

MSHADOW_CXXFLAGS = -std=c++17 -I$(MSHADOW_ROOT) $(MSHADOW_OPENMP)
MSHADOW_LDFLAGS = $(MSHADOW_OPENMP)
MSHADOW_NVCC_LDFLAGS = -arch=$(MSHADOW_CUDA_ARCH) $(addprefix -Xcompiler=,$(MSHADOW_OPENMP))
MSHADOW_NVCCFLAGS = -std=c++17 -I$(MSHADOW_ROOT) $(MSHADOW_NVCC_LDFLAGS)
