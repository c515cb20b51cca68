#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#include <CL/opencl.hpp>
#include <fstream>
#include <iostream>

int main(int, char **argv)
{
    const int n = std::stoi(argv[1]);
    std::vector<float> data(n);
    std::vector<int> sum(1);
    for (int i = 0; i < n; i++)
        data[i] = i % 17;
    cl::Context context(CL_DEVICE_TYPE_CPU);
    cl::CommandQueue queue(context);
    std::ifstream file("kernels.cl");
    cl::Program program(context, std::string(std::istreambuf_iterator<char>(file), {}), true);
    cl::Buffer x(queue, data.begin(), data.end(), false), y(queue, data.begin(), data.end(), false);
    cl::Buffer result(queue, sum.begin(), sum.end(), false);
    cl::KernelFunctor<cl::Buffer, cl::Buffer, int> smooth(program, "smooth");
    smooth(cl::EnqueueArgs(queue, cl::NDRange(n)), x, y, n);
    cl::Kernel total(program, "total");
    total.setArg(0, y), total.setArg(1, result), total.setArg(2, n);
    queue.enqueueNDRangeKernel(total, cl::NullRange, cl::NDRange(8), cl::NDRange(8));
    cl::copy(queue, y, data.begin(), data.end());
    cl::copy(queue, result, sum.begin(), sum.end());
    for (float value : data)
        std::cout << value << ' ';
    std::cout << sum[0] << '\n';
}
