// The whole public API.
#pragma once

#include "onnxq/error.h"
#include "onnxq/process.h"
#include "onnxq/quantize.h"
#include "onnxq/text.h"
