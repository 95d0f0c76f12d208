// Runs jobs on onnxruntime-web's WebGPU backends, in a page or under Node. browser.py serves them.
const [origin, dist, dawn] = globalThis.process?.argv.slice(2) ?? [location.origin, "/dist"];
const types = { 1: ["float32", Float32Array], 7: ["int64", BigInt64Array], 10: ["float16", Float16Array] };
const bytesOf = async (path) => new Uint8Array(await (await fetch(`${origin}/${path}`)).arrayBuffer());

if (dawn) {
  const { create, globals } = await import(dawn);
  Object.assign(globalThis, globals);
  navigator.gpu = create([]);
  // Unlike a browser, this binding does not read from WebAssembly's shared memory.
  const { writeBuffer } = GPUQueue.prototype;
  GPUQueue.prototype.writeBuffer = function (buffer, at, data, ...range) {
    if (!(data instanceof SharedArrayBuffer)) return writeBuffer.call(this, buffer, at, data, ...range);
    return writeBuffer.call(this, buffer, at, new Uint8Array(data, ...range).slice());
  };
} else {
  // SwiftShader's subgroups have four lanes, and ONNX Runtime's attention takes them to have eight.
  const { requestDevice } = GPUAdapter.prototype;
  GPUAdapter.prototype.requestDevice = function (wanted) {
    const requiredFeatures = [...wanted.requiredFeatures].filter((name) => !name.includes("subgroup"));
    return requestDevice.call(this, { ...wanted, requiredFeatures });
  };
}

async function run({ bundle, binary, samples, data }) {
  const ort = await import(`${dist}/${bundle}`);
  ort.env.wasm.numThreads = 1;
  ort.env.wasm.wasmBinary ??= await bytesOf(`dist/${binary}`);
  const session = await ort.InferenceSession.create(await bytesOf("job/model"), {
    executionProviders: ["webgpu"],
    externalData: await Promise.all(data.map(async (path) => ({ path, data: await bytesOf(`job/${path}`) }))),
    logSeverityLevel: 3,
  });
  for (let sample = 0; sample < samples; ++sample) {
    const feed = {};
    for (const [index, name] of session.inputNames.entries()) {
      const { buffer } = await bytesOf(`job/${sample}.in${index}`);
      const [type, rank] = Array.from(new BigInt64Array(buffer, 0, 2), Number);
      const [typeName, Elements] = types[type];
      const shape = Array.from(new BigInt64Array(buffer, 16, rank), Number);
      feed[name] = new ort.Tensor(typeName, new Elements(buffer.slice(8 * (2 + rank))), shape);
    }
    const outputs = await session.run(feed);
    const body = Float32Array.from(outputs[session.outputNames[0]].data);
    await fetch(`${origin}/job/${sample}.out`, { method: "PUT", body });
  }
  await session.release();
}

// Each request gives the outcome of the last job, and is answered by the next one.
for (let error = ""; ; ) {
  const job = await (await fetch(`${origin}/next`, { method: "POST", body: error })).json();
  error = await run(job).then(() => "", (reason) => `${reason}`);
}
