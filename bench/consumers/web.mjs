// Runs models in onnxruntime-web's WebAssembly backend, on one thread. Each line of input is a job,
// and is answered by a line with each model's least time in nanoseconds. exchange.py describes the
// files.
import fs from "node:fs";
import { createRequire } from "node:module";
import readline from "node:readline";

const ort = createRequire(`${process.argv[2]}/`)("onnxruntime-web");
ort.env.wasm.numThreads = 1;
ort.env.logLevel = "error";
const types = { 1: ["float32", Float32Array], 7: ["int64", BigInt64Array] };

function readTensor(path) {
  const bytes = new Uint8Array(fs.readFileSync(path)).buffer;
  const [type, rank] = Array.from(new BigInt64Array(bytes, 0, 2), Number);
  const [name, Elements] = types[type];
  return new ort.Tensor(name, new Elements(bytes, 8 * (2 + rank)), Array.from(new BigInt64Array(bytes, 16, rank), Number));
}

for await (const line of readline.createInterface({ input: process.stdin })) {
  const { models, folder, samples, seconds } = JSON.parse(line);
  const sessions = [];
  for (const path of models) sessions.push(await ort.InferenceSession.create(fs.readFileSync(path), { logSeverityLevel: 3 }));
  const feed = (sample) => Object.fromEntries(sessions[0].inputNames.map((name, i) => [name, readTensor(`${folder}/${sample}.in${i}`)]));
  for (let sample = 0; sample < samples; ++sample) {
    const outputs = await sessions[0].run(feed(sample));
    fs.writeFileSync(`${folder}/${sample}.out`, outputs[sessions[0].outputNames[0]].data);
  }
  const first = feed(0);
  // The first run compiles the kernels.
  for (const session of seconds > 0 ? sessions : []) await session.run(first);
  const [least, end] = [models.map(() => Infinity), performance.now() + 1000 * seconds];
  for (let round = 0; seconds > 0 && (round < 3 || performance.now() < end); ++round) {
    for (const [index, session] of sessions.entries()) {
      const start = performance.now();
      await session.run(first);
      least[index] = Math.min(least[index], 1e6 * (performance.now() - start));
    }
  }
  for (const session of sessions) await session.release();
  console.log(JSON.stringify(least));
}
process.exit(0);
