# Fails if OBJECT has a weak function of ours, through which a file built with another -march could run its code.
execute_process(COMMAND ${NM} ${OBJECT} OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
if(NOT symbols MATCHES "3fp4")
  message(FATAL_ERROR "${OBJECT} has none of our symbols")
endif()
string(REGEX MATCHALL " W _ZZ?NK?3fp4[^\n]*" weak "${symbols}")
list(FILTER weak EXCLUDE REGEX "5errorD")  # a virtual destructor, which only calls its base's
if(weak)
  message(FATAL_ERROR "Force these inline or make them static: ${weak}")
endif()
