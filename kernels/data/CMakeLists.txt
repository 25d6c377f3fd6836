nanobind_add_module(_augment NOMINSIZE augment.cpp)
target_link_libraries(_augment PRIVATE neurons)
install(TARGETS _augment DESTINATION spikepod_engine/data/sets)
