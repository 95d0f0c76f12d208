//! Runs a model in yscv. bench/consumers/exchange.py describes the arguments and the files.

use std::{env, error::Error, fs};
use yscv_tensor::Tensor;

fn read_tensor(path: &str) -> Result<Tensor, Box<dyn Error>> {
    let bytes = fs::read(path)?;
    let word = |index: usize| u64::from_le_bytes(bytes[8 * index..][..8].try_into().unwrap()) as usize;
    let shape: Vec<usize> = (0..word(1)).map(|axis| word(2 + axis)).collect();
    let values = bytes[8 * (2 + shape.len())..].chunks(4);
    let floats = values.map(|value| f32::from_le_bytes(value.try_into().unwrap())).collect();
    Ok(Tensor::from_vec(shape, floats)?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = env::args().collect();
    let (model, folder) = (yscv_onnx::load_onnx_model_from_file(&arguments[1])?, &arguments[2]);
    for sample in 0..arguments[3].parse::<usize>()? {
        let mut feed = Vec::new();
        for (index, name) in model.inputs.iter().enumerate() {
            feed.push((name.clone(), read_tensor(&format!("{folder}/{sample}.in{index}"))?));
        }
        let outputs = yscv_onnx::run_onnx_model(&model, feed.into_iter().collect())?;
        let values = outputs[&model.outputs[0]].data();
        let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        fs::write(format!("{folder}/{sample}.out"), bytes)?;
    }
    Ok(())
}
