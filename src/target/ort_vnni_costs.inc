// Written by `./dev bench kernels`, with ONNX Runtime 1.32.0
// on AMD EPYC (avx2 avx512bw avx512_vnni).
// Nanoseconds for each product, output element and call: in float, then in integers.
{Work::dense, {0.0107, 0.024, 660}, {0.00278, 0.139, 1020}},
{Work::dense_unaligned, {0.0142, 0.117, 1360}, {0.00352, 0.444, 1800}},
{Work::stem, {0.0149, 0.126, 1300}, {0.017, 0.561, 2150}},
{Work::depthwise, {0.018, 0.0175, 653}, {0.0195, 0.136, 1300}},
{Work::depthwise_unaligned, {0.0188, 0.0723, 485}, {0.0766, 0.217, 1450}},
{Work::multiply, {0, 0.125, 256}, {0, 0.236, 356}},
{Work::swish, {0, 0.0942, 135}, {0, 0.274, 304}},
{Work::binary, {0, 0.126, 240}, {0, 0.121, 378}},
{Work::broadcast, {0, 0.139, 792}, {0, 0.352, 635}},
{Work::function, {0, 0.364, 309}, {0, 0.317, 418}},
{Work::pool, {0, 0.285, 891}, {0, 0.444, 763}},
{Work::copy, {0, 0.0591, 741}, {0, 0.144, 823}},
{Work::conversion, {0, 0.168, 377}, {0, 0.172, 231}},
