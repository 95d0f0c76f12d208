#include "data/npy.h"
#include "sample_files.h"

namespace onnxq {
namespace {
using testing::ElementsAre;
using Arrays = SampleFiles;

TEST_F(Arrays, ReadsAFolderInNameOrderAndFitsEachFile) {
  write("b.npy", format_npy(make_tensor<double>({1, 3}, {3, 4, 5})));
  write("a.NPY", format_npy(make_vector<int16_t>({1, 2})));
  write("._a.npy", "resource fork");
  const Samples samples = open(folder);
  ASSERT_EQ(samples->size(), 2U);
  const NamedTensor first = samples->load(0).at(0);
  EXPECT_EQ(first.name, "x");
  EXPECT_THAT(first.tensor.shape, ElementsAre(1, 2));
  EXPECT_THAT(first.tensor.values<float>(), ElementsAre(1, 2));
  EXPECT_THAT(numbers(samples->load(1).at(0).tensor), ElementsAre(3, 4, 5));
}

TEST_F(Arrays, NamesTheFileThatDoesNotFit) {
  EXPECT_THAT(reading(folder), fails_with(folder.string(), "no samples"));
  write("a.npy", format_npy(make_tensor<float>({1, 1, 1}, {0.5})));
  EXPECT_THAT(reading(folder), fails_with("a.npy", "`x`", "[1,1,1]", "[?,?]"));
  inputs = {{"x", DataType::int64}};
  EXPECT_THAT(reading(folder), fails_with("a.npy", "float32", "int64"));
  inputs.push_back({"y", DataType::int64});
  EXPECT_THAT(reading(folder), fails_with("a.npy", "`x`", "`y`", ".npz"));
}

}  // namespace
}  // namespace onnxq
