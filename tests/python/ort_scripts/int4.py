"""Store the weights in blocks of 4 bits."""

from pathlib import Path

from onnxruntime.quantization import matmul_nbits_quantizer, quant_utils


def main(source, reader, output):
    config = matmul_nbits_quantizer.DefaultWeightOnlyQuantConfig(
        block_size=16,
        is_symmetric=True,
        accuracy_level=4,
        quant_format=quant_utils.QuantFormat.QOperator,
        op_types_to_quantize=("MatMul",),
        quant_axes=(("MatMul", 0),),
    )
    model = quant_utils.load_model_with_shape_infer(Path(source))
    quantizer = matmul_nbits_quantizer.MatMulNBitsQuantizer(
        model, nodes_to_exclude=None, nodes_to_include=None, algo_config=config
    )
    quantizer.process()
    quantizer.model.save_model_to_file(output, True)
