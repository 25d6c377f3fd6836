nanobind_add_module(_augment NOMINSIZE augment.cpp)
install(TARGETS _augment DESTINATION spikepod_engine/data/sets)
