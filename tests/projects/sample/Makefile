HIPCXX ?= /opt/rocm/bin/hipcc

test: scale
	./scale right

scale: main.o libkernels.a
	$(CXX) -o $@ main.o -L. -lkernels -L/opt/rocm/lib -lamdhip64

main.o: main.cpp
	$(CXX) -g -D__HIP_PLATFORM_AMD__ -c $<

libkernels.a: src/kernels.o
	$(AR) rcs $@ $^

src/kernels.o: src/kernels.hip
	cd src && $(HIPCXX) -std=c++17 -MD -c kernels.hip
