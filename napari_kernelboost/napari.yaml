name: napari-kernelboost
display_name: KernelBoost
