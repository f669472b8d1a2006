include $(shell pkg-config --variable=makefile mshadow_kv)

start: start.cc
	$(CXX) $(MSHADOW_CXXFLAGS) $< $(MSHADOW_LDFLAGS) -o $@
start_gpu: start.cc
	$(NVCC) $(MSHADOW_NVCCFLAGS) -x cu $< $(MSHADOW_NVCC_LDFLAGS) -o $@
