# A folder for the suite that all back ends share, one for each set of stand-ins, and one for each back end's own tests.
file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(folder ${folders})
  get_filename_component(folder ${folder} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
