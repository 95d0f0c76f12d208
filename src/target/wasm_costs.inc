// Written by `./dev bench kernels`, with onnxruntime-web under Node
// on AMD EPYC (avx2).
// Nanoseconds for each product, output element and call: in float, then in integers.
{Work::dense, {0.144, 0, 1600}, {0.0499, 4.49, 875}},
{Work::dense_unaligned, {0.146, 0, 1350}, {0.0747, 3.81, 2040}},
{Work::stem, {0.182, 0.259, 3340}, {0.0929, 10.1, 0}},
{Work::depthwise, {0.758, 0, 17600}, {1.61, 6.65, 6410}},
{Work::depthwise_unaligned, {0.602, 0, 11900}, {1.58, 5.31, 3970}},
{Work::multiply, {0, 0.27, 1320}, {0, 1.27, 1700}},
{Work::swish, {0, 1.93, 646}, {0, 1.09, 158}},
{Work::binary, {0, 0.306, 776}, {0, 1.29, 1500}},
{Work::broadcast, {0, 0.315, 2020}, {0, 0.703, 1980}},
{Work::function, {0, 3.35, 476}, {0, 0.616, 800}},
{Work::pool, {0, 3.25, 1850}, {0, 8.84, 0}},
{Work::copy, {0, 0, 1910}, {0, 0.259, 2730}},
{Work::conversion, {0, 0.15, 0}, {0, 0, 31.8}},
