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

# The CBLAS of CPU products: OpenBLAS where it is installed. Empty for the built-in loop.
MSHADOW_CBLAS ?= $(shell pkg-config --libs-only-l openblas 2>/dev/null)

# zlib is for checkpoints.
MSHADOW_LIBS = $(MSHADOW_CBLAS) $(shell pkg-config --libs-only-l zlib 2>/dev/null) -lpthread

MSHADOW_COMMON_FLAGS = -std=c++17 -I$(MSHADOW_ROOT) $(if $(MSHADOW_CBLAS),-DMSHADOW_USE_CBLAS=1)
MSHADOW_NVCC_TARGET = -arch=$(MSHADOW_CUDA_ARCH) $(addprefix -Xcompiler=,$(MSHADOW_OPENMP))

# A program keeps only the libraries that it calls.
MSHADOW_CXXFLAGS = $(MSHADOW_COMMON_FLAGS) $(MSHADOW_OPENMP)
MSHADOW_LDFLAGS = $(MSHADOW_OPENMP) -Wl,--as-needed $(MSHADOW_LIBS)
MSHADOW_NVCCFLAGS = $(MSHADOW_COMMON_FLAGS) $(MSHADOW_NVCC_TARGET)
MSHADOW_NVCC_LDFLAGS = $(MSHADOW_NVCC_TARGET) -Xlinker=--as-needed -lcublas -lcurand $(MSHADOW_LIBS)

# Add this to either set of flags for a program that includes <mshadow/...>.
MSHADOW_COMPAT_FLAGS = -I$(MSHADOW_ROOT)/mshadow_kv/compat
