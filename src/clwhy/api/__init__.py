"""The Python interface. Users reach it through `clwhy` itself."""
