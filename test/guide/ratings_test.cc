#include "guide/recommender/ratings.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>
#include <sstream>
#include <tuple>

#include "guide/recommender/train.h"

namespace recommender {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Triple = std::tuple<uint64_t, uint64_t, float>;

std::vector<Triple> Parsed(std::string_view text) {
  std::vector<Triple> triples;
  for (const Rating& r : ParseRatings(text, "f")) triples.emplace_back(r.user, r.item, r.value);
  return triples;
}

std::string Complaint(std::string_view text) {
  try {
    ParseRatings(text, "f");
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "none";
}

TEST(Ratings, EveryWayOfSavingAFileGivesTheSameRows) {
  for (const char* text : {
           "1,20,3.5\n2,30,4\n",
           "user,item,rating,time\n1,20,3.5,99\n2,30,4,99",
           "U\tI\tR\r\n1\t20\t3.5\r\n2\t30\t4\r\n",
           "1::0020::3.5::9\r2::0030::4e0::9\r",
           "1.0,20.00,3.5\n2.0,30.0,4.0\n",
           "sep=;\nUSER;ITEM;RATING\n1;20;3,5\n2;30;4,0\n",
           "\xEF\xBB\xBF\"1\",\"20\",\"3,5\"\n\"2\",\"30\",\"+4\"\n",
           "\n \nuser, item, rating\n,,\n 1 , 20 , 3.5 \n\n2,30,4\n,,\n",
           "Export,,\nBy name, March, final\n\nuser,item,Rating\n1,20,3.5\n2,30,4\n",
           "1,20,3.5,\"good;\n\"\"very\"\";5\"\n2,30,4,a::b::1\n",
       }) {
    EXPECT_THAT(Parsed(text), ElementsAre(Triple(1, 20, 3.5), Triple(2, 30, 4))) << text;
  }
}

TEST(Ratings, DistinctIdsGetDistinctKeys) {
  const auto rows = Parsed(
      "7,x,1\n007,x,1\nann,x,1\nAnn,x,1\n\"Lee, Ann\",x,1\nJosé,x,1\n-7,x,1\n"
      "18446744073709551615,x,1\n18446744073709551616,x,1\nann,x,2\n");
  std::set<uint64_t> users;
  for (const Triple& row : rows) users.insert(std::get<0>(row));
  EXPECT_EQ(users.size(), 9U);
  EXPECT_EQ(std::get<0>(rows[7]), UINT64_MAX);
  EXPECT_EQ(std::get<0>(rows[2]), std::get<0>(rows[9]));
}

TEST(Ratings, AMalformedRowIsNamed) {
  EXPECT_EQ(Complaint("u,i,r\n1,2,3\n\n1,2,good\n"),
            "f, line 4: the rating \"good\" is not a finite number");
  EXPECT_THAT(Complaint("1,2,nan\n1,2,3\n"), HasSubstr("line 1"));
  EXPECT_THAT(Complaint("1,2\n1,2,3\n"),
              HasSubstr("line 1: expected a user, an item and a rating"));
  EXPECT_THAT(Complaint("u,i,r\nann,book,five\nbob,book,3\n"), HasSubstr("line 2"));
  EXPECT_THAT(Complaint("1,2,3,\"a\nb\"\n,2,3\n"), HasSubstr("line 3"));
  EXPECT_THAT(Complaint("1,2,3\n1,2,3,\"open\n1,2,3\n"),
              HasSubstr("line 2: a quote is never closed"));
  EXPECT_THAT(Complaint("time,Rating,item,user\n9,4,2,1\n"),
              HasSubstr("the rating is in column 2"));
  EXPECT_THAT(Complaint("1 2 3\n"), HasSubstr("separated by comma"));
  EXPECT_THAT(Complaint("user,item,rating\n"), HasSubstr("no ratings"));
  EXPECT_THAT(Complaint(std::string("1\0,\0", 4)), HasSubstr("UTF-16"));
}

TEST(Trainer, FindsThePlantedStructure) {
  const auto ratings = GenerateRatings(30000, 1);
  EXPECT_TRUE(std::any_of(ratings.begin(), ratings.end(),
                          [](const Rating& r) { return r.user >> 63 != 0; }));
  Settings settings;
  settings.factors = 8;
  settings.rate = 0.1F;
  settings.l2 = 0.02F;
  settings.epochs = 8;
  std::ostringstream log;
  const double with_factors = Train<cpu>(ratings, settings, log);
  settings.factors = 0;
  EXPECT_LT(with_factors, 0.45);
  EXPECT_GT(Train<cpu>(ratings, settings, log), 0.55);
}

}  // namespace
}  // namespace recommender
