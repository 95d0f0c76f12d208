# `pip install` starts CMake with no environment, so the one that ./dev uses is created here.
option(ONNXQ_SYSTEM_DEPENDENCIES "Under pip, use the compiler and libraries at hand" OFF)
if(SKBUILD AND NOT ONNXQ_SYSTEM_DEPENDENCIES AND NOT CMAKE_TOOLCHAIN_FILE)
  if(CMAKE_HOST_WIN32)
    message(FATAL_ERROR "onnxq does not compile on Windows itself. Install a wheel, which "
      "`./dev cross win-64` builds on Debian, also under WSL.")
  endif()
  execute_process(
    COMMAND bash -ec "unset PYTHONPATH; source tools/environment.sh; use_environment environment.yml .deps/dev"
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMAND_ERROR_IS_FATAL ANY)
  set(environment ${CMAKE_CURRENT_SOURCE_DIR}/.deps/dev)
  if(CMAKE_HOST_APPLE)
    set(CMAKE_CXX_COMPILER ${environment}/bin/clang++ CACHE FILEPATH "")
  endif()
  set(CMAKE_CXX_COMPILER ${environment}/bin/c++ CACHE FILEPATH "")
  list(PREPEND CMAKE_PREFIX_PATH ${environment})
endif()

# Adds an install step that copies the environment's libraries in. `arguments` are the last of
# tools/bundle.py, and are expanded when installing. Further arguments go to `install`.
function(bundle_libraries arguments)
  set(environment ${PROJECT_SOURCE_DIR}/.deps/dev)
  install(CODE "execute_process(COMMAND \"${environment}/bin/python\" -I
      \"${PROJECT_SOURCE_DIR}/tools/bundle.py\" \"${CMAKE_STRIP}\" ${arguments}
      COMMAND_ERROR_IS_FATAL ANY)" ${ARGN})
endfunction()
