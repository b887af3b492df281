"""Every public call. The package `mudabench` exports them."""
