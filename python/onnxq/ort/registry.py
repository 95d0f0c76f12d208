"""The operators that ONNX Runtime quantizes by default in each form.

Callers such as optimum pass these keys as `op_types_to_quantize`. The values, which there are the
classes that do the work, are None.
"""

CommonOpsRegistry = dict.fromkeys(["EmbedLayerNormalization", "Gather", "Transpose"])
IntegerOpsRegistry = CommonOpsRegistry | dict.fromkeys(["Attention", "Conv", "LSTM", "MatMul"])

_IN_BOTH_STATIC_FORMS = (
    "AveragePool Clip Conv Flatten Gather Gemm MatMul MaxPool Pad Relu Reshape Resize Split "
    "Squeeze Transpose Unsqueeze Where"
)
_ONLY_QLINEAR = "Add ArgMax Concat GlobalAveragePool LeakyRelu Mul Sigmoid Softmax"
_ONLY_QDQ = (
    "BatchNormalization ConvTranspose CumSum GatherElements InstanceNormalization "
    "LayerNormalization Slice TopK"
)
QLinearOpsRegistry = CommonOpsRegistry | dict.fromkeys(
    f"{_IN_BOTH_STATIC_FORMS} {_ONLY_QLINEAR}".split()
)
QDQRegistry = dict.fromkeys(f"{_IN_BOTH_STATIC_FORMS} {_ONLY_QDQ}".split())
