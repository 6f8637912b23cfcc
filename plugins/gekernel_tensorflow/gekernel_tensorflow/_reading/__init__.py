"""From a GraphDef and the options to the neutral graph."""
