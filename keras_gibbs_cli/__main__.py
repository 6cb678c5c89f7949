from keras_gibbs_cli.main import main

if __name__ == "__main__":
    main(prog_name="keras-gibbs")
