// What onnxq checks before it names a model, on plans and models that were tampered with.
#include "analyze/contract.h"
#include "calibrate/calibrate.h"
#include "emit/emit.h"
#include "expect_error.h"
#include "graph/io.h"
#include "measure/blame.h"
#include "models.h"
#include "prepare/prepare.h"

namespace onnxq {
namespace {

Model two_layers() {
  return prepare(make_model(R"((float[1,4,6,6] x, float[8,4,1,1] w, float[8] b, float[4,8,1,1] w2)
      => (float[1,4,6,6] y) { h = Conv(x, w, b) y = Conv(h, w2) })"),
                 test_runtime());
}

Plan plan_of(const Model& model) {
  const PlanOptions options;
  const Calibrator calibrator(test_runtime(), model, tensors_to_observe(model, options.scheme));
  return make_plan(model, choose_ranges(calibrator.run(*random_samples(model, 4), false), {}, 1),
                   options);
}

TEST(Invariants, ABiasAtAnotherScaleIsAnInternalError) {
  const Model model = two_layers();
  Plan plan = plan_of(model);
  emit(model, plan);
  plan.activations.at("x").encoding.scales[0] *= 2;
  EXPECT_THAT([&] { emit(model, plan); }, fails_with("internal error: the bias of Conv"));
}

TEST(Invariants, AScaleOfZeroIsAnInternalError) {
  const Model model = two_layers();
  Plan plan = plan_of(model);
  plan.activations.at("y").encoding.scales[0] = 0;
  EXPECT_THAT([&] { emit(model, plan); }, fails_with("not a positive number"));
}

TEST(Invariants, AChangedInterfaceOrALooseEndIsAnInternalError) {
  const Model model = two_layers();
  const Graph interface = interface_of(model);
  check_contract(interface, emit(model, plan_of(model)));
  Model renamed = model;
  renamed.graph.outputs[0].name = "h";
  EXPECT_THAT([&] { check_contract(interface, renamed); }, fails_with("inputs or outputs differ"));
  Model loose = model;
  loose.graph.nodes.erase(loose.graph.nodes.begin());
  EXPECT_THAT([&] { check_contract(interface, loose); }, fails_with("`h` is read but not defined"));
}

TEST(Invariants, ASoundModelIsNotBlamedForABrokenRewrite) {
  Model model = two_layers();
  const TemporaryPath folder = TemporaryPath::folder();
  PendingModel file(folder.path() / "model.onnx");
  file.write(model);
  file.commit();
  model.graph.nodes[0].op = "Frobnicate";
  const auto load = [&] {
    checking_blame(test_runtime(), {folder.path() / "model.onnx"},
                   [&] { const Session session(test_runtime(), model); });
  };
  EXPECT_THAT(load, fails_with("loads your model, but not one that onnxq made from it"));
}

}  // namespace
}  // namespace onnxq
