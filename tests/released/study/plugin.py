def build_network(input_count):
    import keras

    layers = [keras.layers.Dense(4, activation="relu"), keras.layers.Dense(1)]
    return keras.Sequential([keras.Input((input_count,)), *layers])
