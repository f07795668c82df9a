"""What is particular to the models of transformers: names, configs, inputs and options."""
