#include <fmt/format.h>

#include <fstream>

#include "expect_error.h"
#include "graph/io.h"
#include "graph/provenance.h"
#include "graph/schema.h"
#include "models.h"
#include "runtime/sample_loop.h"
#include "runtime/session.h"

namespace onnxq {
namespace {
namespace fs = std::filesystem;

const std::string kDense =
    "(float[2,32] x, float[32,32] w) => (float[2,32] y) { h = MatMul(x, w) y = Relu(h) }";

void save(const Model& model, const fs::path& path, uint64_t inline_limit = 1'000'000) {
  PendingModel file(path);
  file.write(model, inline_limit);
  file.commit();
}

TEST(Load, SortsNodesAndSeparatesNamesThatBranchesShare) {
  const Model model = make_model(R"((float[2] x, bool c) => (float[2] y) {
    y = If(c) <then_branch = t () => (float[2] r) { r = Neg(h) }, else_branch = e () => (float[2] r) { r = Abs(h) }>
    h = Relu(x) })");
  EXPECT_EQ(operators_of(model), "Relu Neg Abs If");
  const std::vector<Subgraph>& branches = model.graph.nodes[1].subgraphs;
  EXPECT_NE(branches[0].graph.outputs[0].name, branches[1].graph.outputs[0].name);
}

TEST(Load, NamesWhatIsWrongWithAGraph) {
  const auto load = [](std::string body) {
    return [body = std::move(body)] { make_model("(float[2] x) => (float[2] y) {" + body + "}"); };
  };
  EXPECT_THAT(load("y = Relu(ghost)"), fails_with("`ghost`", "nothing defines"));
  EXPECT_THAT(load("a = Relu(y) y = Relu(a)"), fails_with("cycle"));
  EXPECT_THAT(load("y = Relu(x) y = Neg(x)"), fails_with("`y`", "twice"));
  EXPECT_THAT(load("y = Conv(x)"), fails_with("Conv", "breaks ONNX's rules"));
}

TEST(Load, ADamagedFileIsAnErrorAndNeverACrash) {
  const TemporaryPath folder = TemporaryPath::folder();
  const fs::path path = folder.path() / "model.onnx";
  save(make_model("(float[1,2,3,3] x, float[2,2,1,1] w) => (float[1,2,3,3] y) { h = "
                  "Conv<group=1>(x, w) y = Relu(h) }"),
       path);
  std::ifstream file(path, std::ios::binary);
  const std::string whole{std::istreambuf_iterator<char>(file), {}};
  std::mt19937 random(1);
  size_t refused = 0;
  for (size_t trial = 0; trial < 3 * whole.size(); ++trial) {
    std::string bytes = whole;
    const bool truncates = trial < whole.size();
    if (truncates) bytes.resize(trial);
    if (!truncates) bytes[trial % bytes.size()] = static_cast<char>(random());
    std::ofstream(path, std::ios::binary) << bytes;
    try {
      Model model = load_model(path);
      infer_types(model);
      EXPECT_FALSE(truncates) << "accepted the first " << trial << " bytes";
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, whole.size());
}

TEST(Save, LargeWeightsGoToADataFileAndComeBack) {
  const TemporaryPath folder = TemporaryPath::folder();
  const Model model = make_model(kDense);
  save(model, folder.path() / "model.onnx", 100);
  EXPECT_EQ(fs::file_size(folder.path() / "model.onnx.data"), 4096U);
  EXPECT_GT(sqnr_between(model, load_model(folder.path() / "model.onnx")), 200);
}

TEST(Provenance, SurvivesAFile) {
  const TemporaryPath folder = TemporaryPath::folder();
  Model model = make_model(kDense);
  model.graph.nodes[0].sources = {"dense", "norm"};
  model.origins["h"] = {"real h", -1, {0.1F, 3e-8F}};
  write_provenance(model);
  save(model, folder.path() / "model.onnx");
  const Model loaded = load_model(folder.path() / "model.onnx");
  EXPECT_THAT(loaded.graph.nodes[0].sources, testing::ElementsAre("dense", "norm"));
  EXPECT_EQ(user_name(loaded, "h"), "real h");
  EXPECT_THAT(loaded.origins.at("h").scale, testing::ElementsAre(0.1F, 3e-8F));
}

TEST(Versions, FallOnlyAsFarAsEveryNodeAllows) {
  const auto lowest = [](const std::string& body) {
    Model model = make_model("(float[2,2] x) => (float[2,2] y) {" + body + "}", 21);
    minimize_versions(model, 13);
    return std::pair(model.opset(), model.ir_version);
  };
  EXPECT_THAT(lowest("y = Relu(x)"), testing::Pair(13, 7));
  EXPECT_THAT(lowest("y = HardSwish(x)"), testing::Pair(14, 7));
  EXPECT_THAT(lowest("a = Constant<value_ints=[0]>() y = ReduceMean(x, a)"), testing::Pair(18, 8));
  EXPECT_THAT(lowest("y = Gelu(x)"), testing::Pair(20, 9));
}

TEST(Probes, RunRightAfterTheirTensorsWithOptimizationsOn) {
  Model model = make_model(R"((float[1,16,4,4] x, float[16,16,1,1] w) => (float[1,16,4,4] y) {
    a = Conv(x, w) r = Relu(a) c = Conv(r, w) d = Add(c, r) y = Conv(d, w) })");
  add_probes(model, std::vector<Probe>{{"r"}, {"c"}, {"d", "r"}, {"y"}});
  std::string order;
  Session(test_runtime(), model)
      .run(random_samples(model, 1)->load(0), [&](size_t probe, std::span<const Tensor> seen) {
        order += fmt::format("{}x{} ", probe, seen.size());
      });
  EXPECT_EQ(order, "0x1 1x1 2x2 3x1 ");
}

TEST(Workers, AreLimitedByMemory) {
  EXPECT_EQ(affordable_workers(16, 100, 650), 4);
  EXPECT_EQ(affordable_workers(16, 100, 0), 1);
  EXPECT_EQ(affordable_workers(16, 0, 650), 16);
}

}  // namespace
}  // namespace onnxq
