// Trains a recommender on ratings. Run it with --help for the flags.
#include <CLI/CLI.hpp>
#include <iostream>

#include "guide/recommender/serve.h"
#include "guide/recommender/train.h"

namespace recommender {
namespace {

/// Unlike CLI::Range, it also refuses NaN.
CLI::Validator Between(double low, double high) {
  const std::string range = CLI::detail::to_string(low) + " to " + CLI::detail::to_string(high);
  return {[=](const std::string& text) {
            const double value = std::strtod(text.c_str(), nullptr);
            return low <= value && value <= high ? "" : text + " is not within " + range;
          },
          range};
}

void AddFlags(CLI::App& app, Settings& settings) {
  app.add_option("--epochs", settings.epochs, "Passes over the training set")
      ->check(Between(0, 1e6));
  app.add_option("--batch", settings.batch, "Ratings a step")->check(Between(1, 1e9));
  app.add_option("--factors", settings.factors, "Factors an id")->check(Between(0, 65536));
  app.add_option("--optimizer", settings.optimizer, "How rows are updated")
      ->transform(CLI::IsMember({"adagrad", "sgd"}, CLI::ignore_case));
  app.add_option("--rate", settings.rate, "Learning rate")->check(Between(0, 1e6));
  app.add_option("--epsilon", settings.epsilon, "Adagrad's epsilon")->check(Between(1e-30, 1e6));
  app.add_option("--l2", settings.l2, "Penalty on factors, per rating")->check(Between(0, 1e6));
  app.add_option("--bias-l2", settings.bias_l2, "Penalty on biases, per rating")
      ->check(Between(0, 1e6));
  app.add_option("--init-std", settings.init_std, "Deviation of a new row")->check(Between(0, 1e6));
  app.add_option("--max-size", settings.max_size,
                 "The most users, and the most items, to keep: those\nseen longest ago are "
                 "forgotten. 0 keeps all")
      ->check(Between(0, 2e9));
  app.add_option("--seed", settings.seed, "Seeds new rows, shuffling and generated ratings");
  app.add_option("--save", settings.save, "A folder in which to keep the model, after each epoch");
  app.add_option("--resume", settings.resume,
                 "A folder of --save from which to go on, up to --epochs in all");
  app.add_option("--recommend", settings.recommend, "A user whose ten best unseen items to print")
      ->type_name("USER");
  auto* publish = app.add_option("--publish", settings.publish,
                                 "A folder to which to publish the rows, after each epoch");
  app.add_option("--serve", settings.serve,
                 "In place of training, recommend from a folder of --publish\nuntil its "
                 "last epoch; by default to the first user")
      ->excludes(publish, "--save", "--resume");
  const std::map<std::string, kv::RowType> types = {{"int8", kv::RowType::kInt8},
                                                    {"int4", kv::RowType::kInt4},
                                                    {"float16", kv::RowType::kFloat16},
                                                    {"bfloat16", kv::RowType::kBfloat16},
                                                    {"float32", kv::RowType::kFloat32}};
  app.add_option_function<std::string>(
         "--rows", [&settings, types](const std::string& name) { settings.rows = types.at(name); },
         "How rows are published and served")
      ->transform(CLI::IsMember(types, CLI::ignore_case))
      ->default_str("int8");
}

void AddFlags(CLI::App& app, Format& format) {
  const char* chosen = "'s column, by name or by number from 1";
  app.add_option("--user-column", format.columns[kUser], std::string("The user") + chosen);
  app.add_option("--item-column", format.columns[kItem], std::string("The item") + chosen);
  app.add_option("--rating-column", format.columns[kRating], std::string("The rating") + chosen);
  app.add_option_function<std::string>(
         "--decimal",
         [&](const std::string& mark) { format.decimal_mark = mark == "point" ? '.' : ','; },
         "The ratings' decimal mark, where they leave it in doubt")
      ->transform(CLI::IsMember({"point", "comma"}, CLI::ignore_case));
  app.add_option_function<std::string>(
         "--quotes",
         [&](const std::string& how) {
           format.quotes = how == "text"      ? Quotes::kText
                           : how == "trusted" ? Quotes::kTrusted
                                              : Quotes::kChecked;
         },
         "Whether quotes enclose fields, even over lines that\nlook like ratings, or are plain "
         "text")
      ->transform(CLI::IsMember({"checked", "trusted", "text"}, CLI::ignore_case))
      ->default_str("checked");
}

template <typename xpu>
void Run(std::vector<Rating> ratings, Names names, const Settings& settings) {
  if (!settings.serve.empty())
    return Serve<xpu>(std::move(ratings), std::move(names), settings, std::cout);
  Train<xpu>(std::move(ratings), settings, std::cout, std::move(names));
}

void RunOn(const std::string& device, std::vector<Rating> ratings, Names names,
           const Settings& settings) {
  const char* job = settings.serve.empty() ? "training" : "serving";
#if MSHADOW_CUDA_KERNELS
  if (device != "cpu" && DeviceCount<gpu>() > 0) {
    std::cout << job << " on the GPU\n";
    return Run<gpu>(std::move(ratings), std::move(names), settings);
  }
  const std::string why_not = "no GPU was found";
#else
  const std::string why_not = "this build has no CUDA";
#endif
  if (device == "gpu") throw std::runtime_error("--device gpu: " + why_not);
  std::cout << job << " on the CPU" << (device == "cpu" ? "" : " (" + why_not + ")") << '\n';
  Run<cpu>(std::move(ratings), std::move(names), settings);
}

int Main(int argc, char** argv) {
  Settings settings;
  Format format;
  std::string path, device = "auto";
  int64_t generated = 200000;
  CLI::App app("Trains biased matrix factorisation on ratings, holding out every tenth to test.");
  app.option_defaults()->always_capture_default();
  const auto* data = app.add_option("data,--data", path,
                                    "Columns of user, item and rating, separated by comma, tab,\n"
                                    "semicolon or ::. Without it, ratings are generated");
  app.add_option("--generate", generated, "How many ratings to generate")->check(Between(10, 1e9));
  app.add_option("--device", device, "auto is the GPU if there is one")
      ->transform(CLI::IsMember({"auto", "cpu", "gpu"}, CLI::ignore_case));
  AddFlags(app, format);
  AddFlags(app, settings);
  CLI11_PARSE(app, argc, argv);

  Names names;
  auto ratings =
      *data ? ReadRatings(path, &names, format) : GenerateRatings(generated, settings.seed, &names);
  RunOn(device, std::move(ratings), std::move(names), settings);
  return 0;
}

}  // namespace
}  // namespace recommender

int main(int argc, char** argv) {
  try {
    return recommender::Main(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
