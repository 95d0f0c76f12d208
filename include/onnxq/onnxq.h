// The whole public API.
#pragma once

#include "onnxq/calibrate.h"
#include "onnxq/capture.h"
#include "onnxq/costs.h"
#include "onnxq/debug.h"
#include "onnxq/error.h"
#include "onnxq/folders.h"
#include "onnxq/inspect.h"
#include "onnxq/nnapi.h"
#include "onnxq/prepare.h"
#include "onnxq/process.h"
#include "onnxq/quantize.h"
#include "onnxq/ranges.h"
#include "onnxq/save_samples.h"
#include "onnxq/text.h"
