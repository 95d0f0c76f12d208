#include "onnxq/prepare.h"

#include "bundle/file_claims.h"
#include "graph/io.h"
#include "graph/provenance.h"
#include "graph/schema.h"
#include "measure/blame.h"
#include "prepare/prepare.h"
#include "prepare/rewrites.h"
#include "runtime/job.h"

namespace onnxq {

void prepare_model(const std::filesystem::path& model, const std::filesystem::path& output,
                   const PrepareOptions& options, const Monitor& monitor) {
  FileClaims claims;
  claims.write("the output", output);
  claims.add_options(options);
  const Job job(options.runtime, monitor);
  Model original = claims.load("the model", model);
  forget_provenance(original);
  PendingModel file(output);
  Model prepared =
      checking_blame(job.runtime, {model}, [&] { return prepare(original, job.runtime); });
  if (options.for_every_operator) prepared = prepare_for_every_operator(std::move(prepared));
  minimize_versions(prepared, kWorkingOpset);
  if (needs_data_file(prepared, kMostInlineBytes))
    claims.write("the output's external data", data_file_of(output));
  file.write(prepared);
  file.commit();
}

}  // namespace onnxq
