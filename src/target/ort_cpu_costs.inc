// Written by `./dev bench kernels`, with ONNX Runtime 1.32.0
// on AMD EPYC (avx2).
// Nanoseconds for each product, output element and call: in float, then in integers.
{Work::dense, {0.0226, 0.0246, 629}, {0.012, 0.149, 1080}},
{Work::dense_unaligned, {0.0321, 0.135, 1010}, {0.0134, 0.728, 2210}},
{Work::stem, {0.0283, 0.32, 2030}, {0.034, 0.812, 2950}},
{Work::depthwise, {0.041, 0, 954}, {0.0504, 0.226, 1570}},
{Work::depthwise_unaligned, {0.0474, 0.0137, 792}, {0.103, 0.228, 1950}},
{Work::multiply, {0, 0.231, 354}, {0, 0.313, 622}},
{Work::swish, {0, 0.309, 217}, {0, 0.381, 688}},
{Work::binary, {0, 0.224, 344}, {0, 0.263, 618}},
{Work::broadcast, {0, 0.23, 1680}, {0, 0.364, 1680}},
{Work::function, {0, 0.343, 527}, {0, 0.345, 712}},
{Work::pool, {0, 0.403, 770}, {0, 0.543, 984}},
{Work::copy, {0, 0.139, 694}, {0, 0.164, 814}},
{Work::conversion, {0, 0.363, 859}, {0, 0.404, 476}},
