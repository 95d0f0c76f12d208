// Runs a model in ONNX Runtime, and saves the graph that ran as MODEL.optimized. exchange.py
// describes the arguments and the files. The model must have one input and one output.
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>

static const OrtApi* api;

static void check(OrtStatus* status) {
  if (!status) return;
  fprintf(stderr, "%s\n", api->GetErrorMessage(status));
  exit(1);
}

static FILE* open_tensor(const char* folder, int sample, const char* suffix, const char* mode) {
  char path[FILENAME_MAX];
  snprintf(path, sizeof path, "%s/%d.%s", folder, sample, suffix);
  FILE* file = fopen(path, mode);
  if (!file) exit(1);
  return file;
}

static void* elements_of(OrtValue* tensor, size_t* bytes) {
  void* elements;
  check(api->GetTensorSizeInBytes(tensor, bytes));
  check(api->GetTensorMutableData(tensor, &elements));
  return elements;
}

int main(int count, char** arguments) {
  if (count != 4) return 2;
  api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  OrtEnv* environment;
  OrtSessionOptions* options;
  OrtSession* session;
  OrtAllocator* allocator;
  char optimized[FILENAME_MAX];
  char* input_name;
  char* output_name;
  snprintf(optimized, sizeof optimized, "%s.optimized", arguments[1]);
  check(api->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "arm", &environment));
  check(api->CreateSessionOptions(&options));
  check(api->SetIntraOpNumThreads(options, 1));
  check(api->SetOptimizedModelFilePath(options, optimized));
  check(api->CreateSession(environment, arguments[1], options, &session));
  check(api->GetAllocatorWithDefaultOptions(&allocator));
  check(api->SessionGetInputName(session, 0, allocator, &input_name));
  check(api->SessionGetOutputName(session, 0, allocator, &output_name));
  for (int sample = 0; sample < atoi(arguments[3]); ++sample) {
    int64_t type_and_rank[2];
    int64_t shape[8];
    OrtValue* input;
    OrtValue* output = NULL;
    size_t bytes;
    FILE* file = open_tensor(arguments[2], sample, "in0", "rb");
    if (!fread(type_and_rank, sizeof type_and_rank, 1, file) || type_and_rank[1] > 8 ||
        !fread(shape, 8 * type_and_rank[1], 1, file))
      return 1;
    check(api->CreateTensorAsOrtValue(allocator, shape, type_and_rank[1], type_and_rank[0], &input));
    void* elements = elements_of(input, &bytes);
    if (!fread(elements, bytes, 1, file)) return 1;
    fclose(file);
    check(api->Run(session, NULL, (const char* const*)&input_name, (const OrtValue* const*)&input, 1,
                   (const char* const*)&output_name, 1, &output));
    file = open_tensor(arguments[2], sample, "out", "wb");
    elements = elements_of(output, &bytes);
    fwrite(elements, bytes, 1, file);
    fclose(file);
  }
  return 0;
}
