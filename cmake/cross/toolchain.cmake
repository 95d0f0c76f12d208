# Cross-compiles for the machine whose folder under .deps/cross/ holds this file. `./dev cross`
# copies it there, so that what is built in that folder serves every checkout.
set(ONNXQ_CROSS ${CMAKE_CURRENT_LIST_DIR})
if(ONNXQ_CROSS MATCHES "win-64$")
  set(CMAKE_SYSTEM_NAME Windows)
  set(CMAKE_SYSTEM_PROCESSOR AMD64)
  set(triple x86_64-w64-mingw32)
  set(ONNXQ_CROSS_LIBRARIES ${ONNXQ_CROSS}/libraries/Library)
  set(CMAKE_RC_COMPILER ${ONNXQ_CROSS}/tools/bin/${triple}-windres)
  # On Windows, GCC aligns the stack to 16 bytes only, yet spills AVX registers as if it were more.
  set(CMAKE_C_FLAGS_INIT "-Wa,-mbig-obj,-muse-unaligned-vector-move")
  set(CMAKE_CXX_FLAGS_INIT ${CMAKE_C_FLAGS_INIT})
  # Windows has no copy of GCC's own libraries.
  set(linker_flags -static)
else()
  set(CMAKE_SYSTEM_NAME Linux)
  set(CMAKE_SYSTEM_PROCESSOR aarch64)
  set(triple aarch64-conda-linux-gnu)
  set(ONNXQ_CROSS_LIBRARIES ${ONNXQ_CROSS}/libraries)
  # Silences a note that GCC 10 changed how some pairs are passed.
  set(CMAKE_CXX_FLAGS_INIT -Wno-psabi)
  set(linker_flags "-L${ONNXQ_CROSS_LIBRARIES}/lib -Wl,-rpath-link,${ONNXQ_CROSS_LIBRARIES}/lib")
endif()
set(CMAKE_C_COMPILER ${ONNXQ_CROSS}/tools/bin/${triple}-gcc)
set(CMAKE_CXX_COMPILER ${ONNXQ_CROSS}/tools/bin/${triple}-g++)
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT ${linker_flags})
endforeach()

set(CMAKE_FIND_ROOT_PATH ${ONNXQ_CROSS_LIBRARIES} ${ONNXQ_CROSS}/built)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind LIBRARY INCLUDE PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
